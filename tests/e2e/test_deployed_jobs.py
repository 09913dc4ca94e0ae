"""The deployed stack, with the emulator enforcing each function's role."""

import json

import psutil
import pytest

from onceward.settings import Settings
from onceward_ops import stage
from onceward_ops.local import invocation
from onceward_ops.local.servers import Server
from tests.support.deployed import ROOT, case, eventually


def test_a_flush_reaches_s3_in_parts_and_marks_its_record_fresh(deployed):
    deployed.sql("INSERT INTO teams (id, domain) VALUES (7001, 'parts')")
    deployed.sql(
        "INSERT INTO records (id, team_id, geo_coordinate_state) VALUES (7001, 7001, 'stale')"
    )
    deployed.sql("INSERT INTO captures (id, record_id, published_at) VALUES (7001, 7001, NOW())")
    deployed.sql(
        "INSERT INTO panos (record_id, capture_id, name, published_at) "
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 230) "
        "SELECT 7001, 7001, REPEAT('p', 255), NOW() FROM n a, n b"
    )

    deployed.send("flush", {"record_id": 7001})

    state = "SELECT geo_coordinate_state FROM records WHERE id = 7001"
    eventually(lambda: deployed.sql(state) == (("fresh",),))
    file = deployed.stage.session.client("s3").get_object(
        Bucket=deployed.stage.bucket, Key="records/7001/geo_coordinates.json"
    )
    assert "-" in file["ETag"], "the file was too small for a multipart upload"
    assert len(json.load(file["Body"])["features"]) == 230 * 230


def test_a_due_row_is_dispatched_and_sent_once(deployed):
    deployed.sql(
        "INSERT INTO scheduled_messages (id, recipient, body, send_at) "
        "VALUES (7002, '+15005557002', '안녕', UTC_TIMESTAMP())"
    )

    deployed.tick("MessageScheduler", "dispatch")

    status = "SELECT status FROM scheduled_messages WHERE id = 7002"
    eventually(lambda: deployed.sql(status) == (("COMPLETED",),))
    sent = [one for one in deployed.provider.accepted if one["recipient"] == "+15005557002"]
    assert [one["body"] for one in sent] == ["안녕"]


def test_a_dead_letter_goes_back_to_its_worker_and_its_case_is_confirmed(deployed):
    deployed.send("case", case(7003), dead_letter=True)

    def done():
        deployed.tick("CaseScheduler", "reprocess")
        deployed.tick("CaseScheduler", "sweep")
        return deployed.states("case", "floorplan:7003") == ["done"]

    eventually(done)
    assert sum("7003" in one["subject"] for one in deployed.salesforce.accepted) == 1


def test_the_emulator_refuses_what_a_role_lacks(deployed):
    iam = deployed.stage.session.client("iam")
    function = deployed.stage.session.client("lambda").get_function_configuration(
        FunctionName=deployed.stage.job("case").scheduler
    )
    role = {"RoleName": function["Role"].rpartition("/")[2]}
    (name,) = iam.list_role_policies(**role)["PolicyNames"]
    policy = json.dumps(iam.get_role_policy(**role, PolicyName=name)["PolicyDocument"])
    lacking = policy.replace("dynamodb:Query", "dynamodb:DescribeTable")
    iam.put_role_policy(**role, PolicyName=name, PolicyDocument=lacking)
    try:
        result = invocation.invoke(deployed.stage, "CaseScheduler", {"task": "sweep"})
    finally:
        iam.put_role_policy(**role, PolicyName=name, PolicyDocument=policy)

    assert result.failed
    assert "dynamodb:Query" in result.payload


@pytest.mark.parametrize("event", sorted(ROOT.glob("events/*-scheduler-*")), ids=lambda e: e.stem)
def test_each_schedule_runs_with_its_role(deployed, event):
    job = event.stem.partition("-")[0]

    result = invocation.invoke(
        deployed.stage, f"{job.title()}Scheduler", invocation.read_event(event)
    )

    assert not result.failed, result.payload


@pytest.mark.parametrize(
    ("event", "subject", "states"),
    [
        ("flush-worker", "record:16094", {"done"}),
        ("flush-worker-debounced", "record:16095", {"waiting"}),
        ("message-worker", "message:100", {"done"}),
        ("case-worker", "floorplan:87830", {"submitted", "done"}),
        ("case-worker-duplicate", "floorplan:87831", {"submitted", "done"}),
        ("case-worker-invalid", "floorplan:87832", {"submitted", "done"}),
    ],
)
def test_invoke_runs_each_worker_event(deployed, event_rows, event, subject, states):
    job = event.partition("-")[0]

    done = deployed.onceward("invoke", f"{job.title()}Worker", "-e", f"events/{event}.json")

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"batchItemFailures": []}
    (state,) = deployed.states(job, subject)
    assert state in states


def test_an_early_message_is_not_sent(deployed, event_rows):
    done = deployed.onceward("invoke", "MessageWorker", "-e", "events/message-worker-early.json")

    assert done.returncode == 0, done.stderr
    assert deployed.sql("SELECT status FROM scheduled_messages WHERE id = 101") == (("SCHEDULED",),)


@pytest.fixture(scope="module")
def event_rows(deployed):
    deployed.load_event_rows()


def test_invoke_names_the_functions_when_given_another(deployed):
    done = deployed.onceward("invoke", "Flush", "-e", "events/flush-worker.json")

    assert done.returncode == 1
    assert "FlushWorker" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_real_stage_is_found_by_its_stack_and_only_in_its_own_account(deployed):
    def find(account):
        aws = {"account": account, "stack_name": "onceward-local"}
        return stage.described(deployed.stage.session, Settings(stage="prod", aws=aws))

    assert find("000000000000").jobs == deployed.stage.jobs
    with pytest.raises(stage.StageError, match="these credentials are for 000000000000"):
        find("210987654321")


def test_every_server_listens_on_loopback_only(stack):
    servers = Server.all_in(stack.state.home)
    leaders = [psutil.Process(server.pid) for server in servers]

    addresses = {
        connection.laddr
        for process in leaders
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }

    assert len(addresses) == len(servers) == 3
    assert {address.ip for address in addresses} == {"127.0.0.1"}
