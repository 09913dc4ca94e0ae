"""The reservation API in a production template."""

from tests.infra.stages import EVERYTHING, synthesize


def test_every_route_needs_a_signature(production):
    routes = production.of_type("ApiGatewayV2::Route").values()

    assert {route["RouteKey"]: route["AuthorizationType"] for route in routes} == {
        "ANY /messages": "AWS_IAM",
        "ANY /messages/{id}": "AWS_IAM",
    }


def test_it_is_throttled_logged_and_counted_among_the_connections(production):
    (stage,) = production.of_type("ApiGatewayV2::Stage").values()
    log, _ = stage["AccessLogSettings"]["DestinationArn"]["Fn::GetAtt"]
    function = production.of_type("Lambda::Function")["MessageApi"]

    assert stage["DefaultRouteSettings"]["ThrottlingRateLimit"] == 200
    assert production.of_type("Logs::LogGroup")[log]["RetentionInDays"] == 90
    assert function["ReservedConcurrentExecutions"] == 10
    assert "MessageApi 10" in production.printed


def test_its_function_may_send_to_its_queue_but_not_touch_the_ledger(production):
    allowed = production.allowed("MessageApi")
    plumbing = ("ec2:", "kms:", "logs:", "secretsmanager:")

    assert {each for each in allowed if not each[0].startswith(plumbing)} == {
        ("sqs:SendMessage", "MessageQueue")
    }
    (secret,) = (on for action, on in allowed if action.startswith("secretsmanager:"))
    assert "prod/mysql" in secret


def test_producers_may_call_this_api_alone(production):
    name = production.template["Outputs"]["ProducerPolicyArn"]["Value"]["Ref"]
    statements = production.of_type("IAM::ManagedPolicy")[name]["PolicyDocument"]["Statement"]

    (calls,) = (one for one in statements if one["Action"] == "execute-api:Invoke")
    assert calls["Resource"]["Fn::Join"][1][-2:] == [{"Ref": "HttpApi"}, "/$default/*"]


def test_switched_off_it_leaves_nothing_in_the_stack(tmp_path):
    stage = synthesize(tmp_path, f"{EVERYTHING}[stages.prod.messages.api]\nenabled = false\n")

    text = stage.file.read_text() + stage.printed
    assert "MessageWorker" in text
    assert not [word for word in ("ApiGateway", "execute-api", "MessageApi") if word in text]
