"""What a config leaves out that a sensor can run without, and what each omission will cost."""

from collections.abc import Iterator, Sequence

from softsense.commission.checks.models import LoadedModel
from softsense.commission.findings import Finding
from softsense.gateway.config.load import Config


def check_upkeep(config: Config, models: Sequence[LoadedModel]) -> Iterator[Finding]:
    takes_lab_messages = getattr(config.sinks.get("mqtt"), "accept_lab", ())
    for model in models:
        if not model.analyser and model.name not in takes_lab_messages:
            detail = "no reference is wired, so a drift that no tag shows will be neither seen nor corrected"
            remedy = "add its analyser or mqtt.accept_lab, or have lab results entered with `softsense lab add`"
            yield Finding("upkeep", model.name, "warn", detail, remedy=remedy)
        if not model.bundle.spec.output.unit:
            detail = "the model has no unit, so SCADA gets a bare number and a lab result's unit cannot be checked"
            yield Finding("upkeep", model.name, "warn", detail, remedy="train it again with --unit")
    if "recorder" not in config.sinks:
        detail = "there is none, so no estimate can be audited or sent again, and nothing is kept to train on"
        yield Finding("upkeep", "recorder", "warn", detail, remedy="add the line [recorder] to the config")
