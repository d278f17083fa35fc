"""A simulated season on disk, and the density that the file command gives for it."""

import pandas as pd

from hydrowatch.core import config, times
from hydrowatch.simulate.calls import simulate_calls, with_outage, zigzag
from hydrowatch.tables import write_table
from hydrowatch.whales.density.files import CallFile, windows_table
from tests.support import NOW

START = times.parse("2020-08-03")
SENSORS = with_outage(zigzag(), ["S1", "S2"], START + 5 * times.DAY // 2, START + 9 * times.DAY // 2)
CALLS = simulate_calls(SENSORS, START, [80, 92, 86, 84, 90, 82, 88], 0, period_ns=times.DAY)


class Season:
    def __init__(self, folder, calls=CALLS, sensors=SENSORS, **settings):
        self.calls, self.sensors = folder / "calls.csv", folder / "sensors.csv"
        for table, path in ((calls, self.calls), (sensors, self.sensors)):
            if isinstance(table, pd.DataFrame):
                write_table(table, path)
            else:
                path.write_text(table)
        options = {f"calls_{name}": value for name, value in settings.items()}
        self.settings = config.load(db=str(folder / "calls.db"), calls_sensors=str(self.sensors), **options)

    def file(self, now_ns=NOW):
        return CallFile(self.calls, self.settings.calls, now_ns)

    def density(self, now_ns=NOW, noise=None):
        return windows_table(site.densities(now_ns) for site in self.file(now_ns).sites(noise))

    def messages(self):
        return list(self.file().messages())
