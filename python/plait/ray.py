"""A predictor for Ray Data's `map_batches`. It needs the extra `plait[ray]`.

>>> actors = ray.data.ActorPoolStrategy(size=4)
>>> dataset.map_batches(plait.ray.Predictor, fn_constructor_args=[model], compute=actors, num_cpus=2)
"""

import os
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

import plait

try:
    import ray
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("plait.ray needs Ray: pip install 'plait[ray]'", name="ray") from error

__all__ = ["Predictor"]

Batch = dict[str, NDArray[Any]]


def _actor_threads() -> int | None:
    """None outside an actor. Ray's CPUs are only a booking, which no affinity mask or quota shows."""
    # Asking for the context would start Ray.
    if not ray.is_initialized():
        return None
    context: Any = ray.get_runtime_context()
    if context.get_actor_id() is None:
        return None
    return max(1, int(context.get_assigned_resources().get("CPU", 0)))


class Predictor:
    """Runs a model on batches of numpy columns. Ray makes one for each actor, so each loads the model once.

    Args:
        model: A `plait.Model`, which Ray ships with its external data; or bytes, or a path that every
            machine can read.
        options: For `plait.load`, unless the model is loaded already.
    """

    def __init__(self, model: plait.Model | str | os.PathLike[str] | bytes, **options: Any) -> None:
        if isinstance(model, plait.Model) and options:
            raise plait.InputError(f"the model is loaded already, so it takes no options: {list(options)}")
        if threads := _actor_threads():
            plait.set_threads(threads)
        self.model = model if isinstance(model, plait.Model) else plait.load(model, **options)
        self._input_names = [info.name for info in self.model.inputs]

    def __call__(self, batch: Batch) -> Batch:
        return self.postprocess(batch, self.model.run(self.preprocess(batch)))

    def preprocess(self, batch: Batch) -> Mapping[str, Any]:
        """The model's inputs. Unless a subclass overrides this, they are the columns of the same names."""
        if missing := [name for name in self._input_names if name not in batch]:
            raise plait.InputError(f"the model takes {missing}, but the batch has the columns {list(batch)}")
        return {name: batch[name] for name in self._input_names}

    def postprocess(self, batch: Batch, outputs: Batch) -> Batch:
        """The new columns. Unless a subclass overrides this, the outputs take the place of the inputs."""
        return {name: column for name, column in batch.items() if name not in self._input_names} | outputs
