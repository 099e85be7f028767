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

    def lab(self, sensor: str) -> str:
        return f"{self.root}/lab/{sensor}"

    def lab_answer(self, sensor: str) -> str:
        return f"{self.root}/lab/{sensor}/answer"
