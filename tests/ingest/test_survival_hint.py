from proxflow.data.table import DateColumn, Schema
from proxflow.ingest.targets import doubt_about_survival


def test_an_event_beside_its_time_is_pointed_to_a_survival_model():
    assert "Cox" in doubt_about_survival(Schema(target="status", time="time"), 2)
    assert "Cox" in doubt_about_survival(Schema(target="death", time="followup_days"), 2)


def test_a_log_in_order_of_time_is_not():
    dated = Schema(target="status", time="time", dates=(DateColumn("time", None),))
    for schema in (dated, Schema(target="click", time="time"), Schema(target="status")):
        assert not doubt_about_survival(schema, 2)
