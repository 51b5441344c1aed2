"""The accounts that are not people."""

from __future__ import annotations

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

BOTS = """AutoModerator PoliticBot ModerationLog BotDefense RepostSleuthBot SnapshillBot TotesMessenger totes_meta_bot
    autowikibot WikiTextBot WikiSummarizerBot HelperBot_ TweetPoster TweetsInCommentsBot autotldr AmputatorBot
    sneakpeekbot xkcd_transcriber imgurtranscriber MTGCardFetcher hearthscan-bot PriceZombie LinkFixerBot
    LinkifyBot youtubefactsbot Mentioned_Videos imguralbumbot image_linker_bot gifv-bot gfy_mirror
    Sub_Corrector_Bot of_patrol_bot RemindMeBot UpdateMeBot SaveVideo savevideobot VredditDownloader stabbot
    GifReversingBot ConvertsToMetric converter-bot changetip dogetipbot bitcointip rollme DeltaBot auddbot
    RecognizeSong songfinderbot haikusbot haikubot-1911 SokkaHaikuBot B0tRank WhyNotCollegeBoard
    GoodBot_BadBot CommonMisspellingBot BooCMB LimbRetrieval-Bot PleaseRespectTables nice-scores
    Shakespeare-Bot alphabet_order_bot LuckyNumber-Bot Paid-Not-Payed-Bot""".lower().split()
MODERATOR_TEAM = "-modteam"  # the account that Reddit gives each subreddit's moderators


def is_person(authors: Any, others: list[str]) -> pa.BooleanArray:
    """`others` are further names to leave out, in lower case."""
    lower_case = pc.utf8_lower(authors)
    return pc.invert(pc.or_(pc.is_in(lower_case, pa.array([*BOTS, *others])), pc.ends_with(lower_case, MODERATOR_TEAM)))
