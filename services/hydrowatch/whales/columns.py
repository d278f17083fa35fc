"""The columns that tables of sensors, detections and calls have in common. All are optional."""

from hydrowatch.tables import Column


def level(name: str, *aliases: str) -> Column:
    return Column(name, required=False, aliases=aliases, low=-100, high=400)


def text(name: str, *aliases: str) -> Column:
    return Column(name, "text", required=False, aliases=aliases)


POSITION = (
    Column("x_m", required=False, aliases=("easting_m",), low=-1e8, high=1e8),
    Column("y_m", required=False, aliases=("northing_m",), low=-1e8, high=1e8),
    Column("lat", required=False, aliases=("latitude", "lat_deg", "latitude_deg"), low=-90, high=90),
    Column(
        "lon", required=False, aliases=("longitude", "long", "lon_deg", "longitude_deg"), low=-180, high=360
    ),
)
BAND = (
    Column("low_hz", required=False, aliases=("low_freq_hz",), low=0, high=1e6),
    Column("high_hz", required=False, aliases=("high_freq_hz",), low=0, high=1e6),
)
DETECTION = (
    *BAND,
    Column("duration_s", required=False, aliases=("delta_time_s",), low=0, high=600),
    Column("bearing_deg", required=False, aliases=("bearing", "azimuth_deg", "azimuth"), low=-360, high=360),
    level("rms_db", "received_level_db"),
    level("noise_db", "noise_level_db"),
    level("snr_db"),
)
"""These are what any detector may measure of a call."""
