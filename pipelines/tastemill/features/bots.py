"""Recognising Reddit accounts that are not people: well-known bots, and the shared accounts of moderator teams."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

# In lower case, since Reddit ignores the case of names.
KNOWN_BOTS = """
    AutoModerator PoliticBot ModerationLog BotDefense RepostSleuthBot SnapshillBot TotesMessenger totes_meta_bot
    autowikibot WikiTextBot WikiSummarizerBot HelperBot_ TweetPoster TweetsInCommentsBot autotldr AmputatorBot
    sneakpeekbot xkcd_transcriber imgurtranscriber MTGCardFetcher hearthscan-bot PriceZombie LinkFixerBot
    LinkifyBot youtubefactsbot Mentioned_Videos imguralbumbot image_linker_bot gifv-bot gfy_mirror
    Sub_Corrector_Bot of_patrol_bot RemindMeBot UpdateMeBot SaveVideo savevideobot VredditDownloader stabbot
    GifReversingBot ConvertsToMetric converter-bot changetip dogetipbot bitcointip rollme DeltaBot auddbot
    RecognizeSong songfinderbot haikusbot haikubot-1911 SokkaHaikuBot B0tRank WhyNotCollegeBoard
    GoodBot_BadBot CommonMisspellingBot BooCMB LimbRetrieval-Bot PleaseRespectTables nice-scores
    Shakespeare-Bot alphabet_order_bot LuckyNumber-Bot Paid-Not-Payed-Bot""".lower().split()
MODERATOR_TEAM_SUFFIX = "-modteam"  # Reddit gives each subreddit's moderators an account named SUBREDDIT-ModTeam


def is_person(authors: pa.Array | pa.ChunkedArray, exclude_authors: list[str]) -> pa.BooleanArray:
    """Mark the authors that are not bots, moderator teams or among `exclude_authors`, which must be in lower case."""
    lower_case = pc.utf8_lower(authors)
    is_listed = pc.is_in(lower_case, pa.array([*KNOWN_BOTS, *exclude_authors]))
    is_moderator_team = pc.ends_with(lower_case, MODERATOR_TEAM_SUFFIX)
    return pc.invert(pc.or_(is_listed, is_moderator_team))
