from hydrowatch.core.messages.calls import CallDensity
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.deliver import deliver
from hydrowatch.whales.density.table import density_table
from tests.runtime.harness import Cluster, until
from tests.whales.distance.season import Season


def test_a_killed_worker_ends_with_the_rows_of_the_file_command(tmp_path, broker, db_url, prefix):
    season = Season(tmp_path)
    calls, expected = season.messages(), season.density()
    bus = {"kafka_servers": broker.address, "kafka_prefix": prefix, "kafka_partitions": 1}
    with (
        Database(db_url, create=True) as database,
        Cluster(tmp_path, db=db_url, calls_sensors=str(season.sensors), **bus) as cluster,
    ):
        deliver(cluster.settings, calls[::2])
        cluster.start("recorder")
        cluster.start("calls")
        until(lambda: database.read(CallDensity), every_s=0.5)
        cluster["calls"].kill()
        deliver(cluster.settings, calls[::-1])
        cluster.start("calls")
        until(lambda: density_table(Reader(database).read(CallDensity)).equals(expected), every_s=0.5)
