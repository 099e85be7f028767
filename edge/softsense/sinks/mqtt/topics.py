"""The topics of one gateway. docs/mqtt.md says what each carries."""


class Topics:
    def __init__(self, gateway: str) -> None:
        self.root = f"softsense/{gateway}"
        self.status = f"{self.root}/status"
        self.commission = f"{self.root}/commission"
        self.all_estimates = f"{self.root}/sensors/#"

    def live(self, sensor: str) -> str:
        return f"{self.root}/sensors/{sensor}"

    def history(self, sensor: str) -> str:
        return f"{self.root}/sensors/{sensor}/history"

    def alarm(self, sensor: str) -> str:
        """It lies below `all_estimates`, so an access list that was written for those allows it too."""
        return f"{self.root}/sensors/{sensor}/alarm"

    def sensor_of_alarm(self, topic: str) -> str | None:
        """Give the sensor whose alarm has this topic, if there could be one."""
        sensor = topic.removesuffix("/alarm").rpartition("/")[2]
        return sensor if topic == self.alarm(sensor) else None

    def lab(self, sensor: str) -> str:
        return f"{self.root}/lab/{sensor}"

    def lab_answer(self, sensor: str) -> str:
        return f"{self.root}/lab/{sensor}/answer"
