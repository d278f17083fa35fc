import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hydrowatch.core.errors import InputError
from hydrowatch.tables import Column, read_table

COLUMNS = [
    Column("time", "time"),
    Column("x_m"),
    Column("level_db", low=0, high=300),
    Column("site", "text", required=False),
]
CLEAN = "time,x_m,level_db,site\n2020-01-16T10:00:00Z,-1200.5,85.125,Bay\n2020-02-03T00:00:00Z,30,90,Süd\n"
EXPECTED = {
    "time": [pd.Timestamp("2020-01-16 10:00Z"), pd.Timestamp("2020-02-03 00:00Z")],
    "x_m": [-1200.5, 30],
    "level_db": [85.125, 90],
    "site": ["Bay", "Süd"],
}


@pytest.fixture
def read(tmp_path):
    def from_text(text, columns=COLUMNS):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / "table.csv", columns)

    return from_text


def times(first, second):
    return CLEAN.replace("2020-01-16T10:00:00Z", first).replace("2020-02-03T00:00:00Z", second)


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "units spelt out": CLEAN.replace("x_m,level_db", "X [metres],Level (dB re 1 µPa at 1 m)"),
    "inch marks": CLEAN.replace("site", "site,note").replace("Bay", 'Bay,5" pipe').replace("Süd", 'Süd,2"'),
    "padded and quoted": CLEAN.replace("Bay", '  "Bay" ').replace("85.125", ' "85.125"'),
    "whole units": CLEAN.replace("85.125", "85.125 dB re 1 µPa").replace(",30,", ", 3e1 metres ,"),
    "invisible characters": CLEAN.replace("Bay", "\u200bBay\u00a0")
    .replace("Süd", "Su\u0308d\ufe0f")
    .replace(",90", ",\u200e90"),
    "a note of two lines": CLEAN.replace("site", "site,note")
    .replace("Bay", 'Bay,"a\nb"')
    .replace("Süd", "Süd,"),
    "hungarian": times("2020. 1. 16. 10:00", "2020. 2. 3."),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands spaces": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1\u00a0200"),
    "thousands commas": CLEAN.replace("-1200.5", '"-1,200.5"'),
    "units and typography": CLEAN.replace("-1200.5", "−1200.5 m").replace("85.125", "85.125dB"),
    "title rows": "Calls, by time\n\nExported: today\n" + CLEAN,
    "empty rows": CLEAN.replace("Bay\n", "Bay\n\n  \n,,,\n") + ",,,\n\n",
    "headings in words": CLEAN.replace("time,x_m,level_db,site", "Time (UTC), X (m), Level dB, SITE "),
    "spaces": CLEAN.replace(",", ", "),
    "separator after rows": CLEAN.replace("Bay\n", "Bay,\n").replace("Süd\n", "Süd,\n"),
    "separator after header": CLEAN.replace("site", "site,"),
    "no zone": times("2020-01-16 10:00", "2020-02-03"),
    "zones": times("2020-01-16T15:30:00+05:30", "2020-02-02T19:00:00-0500"),
    "day first": times("16/01/2020 10:00", "03/02/2020"),
    "month first": times("1/16/2020 10:00:00 AM", "2/3/2020 12:00 AM"),
    "dots": times("16.01.2020 10:00", "3.2.2020"),
    "month names": times("16 January 2020 10:00 UTC", '"Mon, Feb 3, 2020"'),
    "year first": times("2020/1/16  10:00:00.000", "20200203"),
    "day first with zones": times("16/01/2020 11:00 +01:00", "03/02/2020 00:00Z"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_file_as_users_save_it_reads_like_the_clean_one(read, text):
    table = read(text)
    assert table.to_dict("list") == EXPECTED
    assert table.dtypes.astype(str).tolist() == ["datetime64[ns, UTC]", "float64", "float64", "str"]


REFUSED = [
    (times("01/02/2020", "03/02/2020"), "line 2: time '01/02/2020' could have its day or its month first"),
    (times("16/01/2020", "02/23/2020"), "another order than other rows"),
    (times("2020-01-16", "2020-02-30"), "line 3: time '2020-02-30' is not a date"),
    (times("16/01/20", "03/02/20"), "four-digit year"),
    (times("43846", "43864"), "line 2: time '43846' is not a date"),
    (times("2020-01-16 10:00+02:00", "2020-02-03 10:00"), "line 3: .* has no time zone"),
    (times("2020-01-16 10:00 CET", "2020-02-03"), "line 2: time '2020-01-16 10:00 CET' is not a date"),
    ("time;x_m;level_db\n2020-01-06;1,200;85\n", "line 2: x_m '1,200' could be 1.2 or 1200"),
    ("time;x_m;level_db\n2020-01-06;1.200;85\n", "line 2: x_m '1.200' could be 1.2 or 1200"),
    ("time;x_m;level_db\n2020-01-06;1,5;85\n2020-01-07;2.5;85\n", "not written like the rest"),
    (CLEAN.replace("85.125", "85,125"), "line 2: 5 fields where the header has 4"),
    (
        CLEAN.replace("Bay\n", "Bay\n\n \n").replace(",90,", ",#DIV/0!,"),
        "line 5: level_db '#DIV/0!' is not a number",
    ),
    (CLEAN.replace(",90,", ",inf,"), "line 3: level_db 'inf' is not a number"),
    (CLEAN.replace(",90,", ",-999,"), "line 3: level_db '-999.0' is outside 0 to 300"),
    (CLEAN.replace(",90,", ",n/a,"), "line 3: level_db has no value"),
    (CLEAN.replace(",90,", ", NaN ,"), "line 3: level_db has no value"),
    (CLEAN.replace(",30,", ",30 km,"), "line 3: x_m '30 km' is not a number"),
    (CLEAN.replace(",90,", ",90 dB re 20 µPa,"), "line 3: level_db '90 dB re 20 .Pa' is not a number"),
    (CLEAN[:-7], "line 3: 3 fields where the header has 4"),
    (CLEAN.replace("Bay", '"Bay'), "quotation mark"),
    (CLEAN.replace("x_m", "x_km"), "line 1: no column named x_m; the header has 'time, x_km"),
    (CLEAN.replace("site", "X_M"), "x_m is there twice"),
    (CLEAN + "Total,1,2,\n", "line 4: time 'Total' looks like a row of totals"),
    (CLEAN.encode("utf-16-le"), "not a text table"),
    (b"PK\x03\x04 cut short", "not a workbook"),
    (CLEAN.replace("level_db", "level (dB re 20 µPa)"), "no column named level_db"),
    (CLEAN.replace("level_db", "level (dB re 1 µPa²/Hz)"), "no column named level_db"),
    (CLEAN.replace("Bay", '"').replace("Süd", '"'), "line 2: a quotation mark"),
    (times("Jan 2020", "March 2020"), "line 2: time 'Jan 2020' is not a date"),
    (times("2020/1/16 25:00", "2020/1/17 10:00"), "line 2: .* is not a date"),
    ("\n", "the file is empty"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_what_is_wrong_or_ambiguous_is_named(read, text, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        read(text)


@given(st.lists(st.text('"ab 5', max_size=4), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_no_note_takes_a_row_with_it(tmp_path_factory, notes, separator):
    path = tmp_path_factory.getbasetemp() / "notes.csv"
    path.write_text(f"x_m{separator}note\n" + "".join(f"{x}{separator}{n}\n" for x, n in enumerate(notes)))
    try:
        assert read_table(path, [Column("x_m")])["x_m"].tolist() == list(range(len(notes)))
    except InputError as error:
        assert "quotation mark" in str(error)  # noqa: PT017


@pytest.mark.parametrize("word", ["NA", " N/A ", " NaN", "null", "-", '" NA"'])
def test_no_value_is_the_same_in_every_kind_of_column(read, word):
    columns = [Column(kind, kind, blanks=True) for kind in ("number", "text", "time")]
    table = read(f"number,text,time\n{word},a,2020-01-06\n1,{word},{word}\n", columns)
    assert table.replace("", None).isna().to_numpy().tolist() == [[1, 0, 0], [0, 1, 1]]


def test_a_workbook_reads_like_the_text_and_no_sheet_is_lost(tmp_path):
    table = pd.DataFrame(EXPECTED).assign(time=lambda rows: rows["time"].dt.tz_localize(None))
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"about": ["calls"]}).to_excel(book, sheet_name="Notes")
        table.to_excel(book, sheet_name="2020", startrow=2, index=False)
    read = read_table(tmp_path / "a.xlsx", COLUMNS)
    assert (read.to_dict("list"), read.index.tolist()) == (EXPECTED, [4, 5])
    with pd.ExcelWriter(tmp_path / "a.xlsx", mode="a") as book:
        table.to_excel(book, sheet_name="2021")
    with pytest.raises(InputError, match="the sheets 2020, 2021 each hold"):
        read_table(tmp_path / "a.xlsx", COLUMNS)


MONDAYS = pd.date_range("2021-03-15", periods=4, freq="7D")
WEEKS = {
    "dates": MONDAYS,
    "east, across summer time": MONDAYS.tz_localize("Europe/Berlin"),
    "west": MONDAYS.tz_localize("America/Los_Angeles"),
    "utc on a western clock": MONDAYS.tz_localize("UTC").tz_convert("America/Los_Angeles"),
    "periods": MONDAYS.to_period("W"),
    "iso weeks": MONDAYS.strftime("%G-W%V"),
}


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("weeks", WEEKS.values(), ids=WEEKS)
def test_weeks_as_pandas_writes_them(tmp_path, weeks, form):
    getattr(pd.DataFrame({"week": weeks, "p10": 80.0}), f"to_{form}")(tmp_path / "a", index=False)
    read = read_table(tmp_path / "a", [Column("week", "week")])
    assert read["week"].tolist() == MONDAYS.tz_localize("UTC").tolist()


@pytest.mark.parametrize(
    ("week", "message"),
    [("2021-03-14", "Sunday"), ("2021-03-16/2021-03-22", "Tuesday"), ("2021-03-01/2021-03-31", "not a week")],
)
def test_a_week_in_doubt_is_refused(read, week, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read(f"week,p10\n{week},80\n", [Column("week", "week")])


def test_other_columns_settle_an_ambiguous_one(read):
    assert read("time;x_m;level_db\n2020-01-06;1.200;85,5\n")["x_m"].tolist() == [1200]
    assert read("time;x_m;level_db\n2020-01-06;1,200;85,5\n")["x_m"].tolist() == [1.2]
    period = read("start,end\n01/02/2020,25/02/2020\n", [Column("start", "time"), Column("end", "time")])
    assert period["start"].tolist() == [pd.Timestamp("2020-02-01", tz="UTC")]


def test_rows_keep_their_line_and_empty_optional_columns_go(read):
    table = read("Title\ntime,x_m,level_db,site\n\n2020-01-06,1,2,\n \n2020-01-07,1,2,\n")
    assert table.index.tolist() == [4, 6]
    assert "site" not in table
    assert read("time,x_m,level_db").empty


@given(
    st.lists(
        st.tuples(st.integers(0, len(CLEAN)), st.text(',;"\n\r\t.-/:0 9eZ\x00é', max_size=3)), max_size=5
    )
)
def test_a_damaged_file_is_read_or_refused_cleanly(tmp_path_factory, edits):
    text, path = CLEAN, tmp_path_factory.getbasetemp() / "damaged.csv"
    for at, piece in edits:
        text = text[:at] + piece + text[at + 1 :]
    path.write_bytes(text.encode())
    try:
        outcome = read_table(path, COLUMNS)["level_db"].between(0, 300).all()
    except InputError as error:
        outcome = str(error).startswith(str(path))
    assert outcome


def test_a_site_that_is_read_as_no_value_is_named(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("site,x\nNA,1\nnorth,2\n,3\n")
    table = read_table(tmp_path / "a.csv", [Column("site", "text", required=False), Column("x")])
    assert table["site"].tolist() == ["", "north", ""]
    assert "the site 'NA' is read as none" in caplog.text
