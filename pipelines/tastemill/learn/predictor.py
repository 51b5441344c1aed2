"""All that it takes to predict on new examples: preprocessing, fitted estimators, decoding and calibration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tastemill.engine.step import Step, step
from tastemill.errors import TastemillError
from tastemill.learn.calibration import calibrate
from tastemill.learn.examples import Block
from tastemill.learn.fitting import Estimator
from tastemill.learn.fold import Preprocessor
from tastemill.learn.model import Model
from tastemill.learn.persistence import UnusableModelError
from tastemill.learn.predictions import Decoder, Predictions, decode_outputs, raw_output


@dataclass(frozen=True)
class Predictor:
    """A model that is ready for use."""

    preprocessor: Preprocessor | None
    estimators: list[Estimator]  # several where each was trained on a shard of the data; their outputs are averaged
    decode: Decoder
    inverse_temperature: float

    def predict(self, block: Block) -> Predictions:
        """Return calibrated predictions for a block of examples."""
        try:
            return self._predict(block)
        except (TastemillError, MemoryError, OSError):
            raise
        except Exception as error:  # as when an upgraded library looks for an attribute that the stored model lacks
            raise UnusableModelError(f"predicting with it failed ({type(error).__name__}: {error})") from error

    def _predict(self, block: Block) -> Predictions:
        if self.preprocessor:
            block = self.preprocessor.transform(block)
        outputs = (raw_output(estimator, block) for estimator in self.estimators)
        return calibrate(decode_outputs(outputs, self.decode), self.inverse_temperature)


def predictor_step(
    model: Model,
    preprocessor: Step[Preprocessor] | None,
    estimators: list[Step[Estimator]],
    inverse_temperature: Step[float] | float,
) -> Step[Predictor]:
    """Plan a step, a deferred call, in which a worker assembles a predictor from its stored parts."""
    return step("predictor", _assemble, model, preprocessor, estimators, inverse_temperature, stored_as=None)


def _assemble(
    model: Model, preprocessor: Preprocessor | None, estimators: Sequence[Estimator], inverse_temperature: float
) -> Predictor:
    return Predictor(preprocessor, list(estimators), model.decode, inverse_temperature)
