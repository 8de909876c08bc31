"""Write Grafana's dashboards and alert rules: python -m deploy.grafana.generate"""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana import alerts, boards

HERE = Path(__file__).parent


def files() -> dict[Path, str]:
    documents: dict[str, object] = {f"dashboards/{name}.json": board.build() for name, board in boards.every().items()}
    documents["provisioning/alerting/headwater.json"] = alerts.provisioning()
    return {HERE / name: json.dumps(each, cls=JSONEncoder, indent=1) + "\n" for name, each in documents.items()}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
