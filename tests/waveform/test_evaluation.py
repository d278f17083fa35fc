"""Responses that are kept on disk are ObsPy's own."""

import numpy as np

from hydrowatch.simulate import station
from hydrowatch.waveform.evaluation import evaluate


def test_a_kept_answer_is_that_of_obspy_also_after_a_correction_or_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    hz = np.geomspace(1, 100, 20)
    for sensitivity, damaged in ((900, False), (900, False), (901, True), (901, False)):
        response = station.channel_epoch("XX.ONE..EDH", sensitivity=sensitivity)[1].response
        found = evaluate(response, hz)
        assert (found == response.get_evalresp_response_for_frequencies(hz, output="DEF")).all()
        for file in (tmp_path / "hydrowatch").iterdir() if damaged else ():
            file.write_bytes(file.read_bytes()[:-16])
    assert len(list((tmp_path / "hydrowatch").iterdir())) == 2
