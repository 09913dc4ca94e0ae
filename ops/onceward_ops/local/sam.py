"""What `sam local invoke` needs to run a function, in its container, against the local stack."""

import json
from pathlib import Path

from pydantic import ValidationError

from onceward.settings import Settings
from onceward_ops.local import deployment
from onceward_ops.local.errors import LocalStackError
from onceward_ops.local.servers import LOOPBACK
from onceward_ops.local.stack import LocalStack


def write(stack: LocalStack, host: str) -> tuple[Path, Path]:
    """Write a template whose bundle suits Linux and reaches `host`, and its --env-vars file."""

    def from_container(text: str) -> str:
        return text.replace(f"http://{LOOPBACK}:", f"http://{host}:")

    tables = json.loads(from_container(stack.stage.settings.model_dump_json()))
    tables["database"]["host"] = host
    try:
        settings = Settings.model_validate(tables)
    except ValidationError as error:
        raise LocalStackError(
            f"{host} isn't a name for this computer; use host.docker.internal"
        ) from error
    folder = stack.state.home / "sam"
    endpoint = from_container(stack.state.endpoint_url)
    # SAM prints a warning for each construct path that is nested.
    synth = ("synth", "--quiet", "--no-path-metadata", f"--context=container_endpoint={endpoint}")
    deployment.cdk(stack.state, settings, folder, *synth)

    # SAM would give each function a resource's logical id in place of its name.
    client = stack.stage.session.client("lambda")
    variables = {}
    for logical_id, name in stack.stage.functions.items():
        deployed = client.get_function_configuration(FunctionName=name)["Environment"]["Variables"]
        # The shell's endpoint, which is loopback, would win over the template's.
        variables[logical_id] = {**deployed, "AWS_ENDPOINT_URL": endpoint}
    file = folder / "env.json"
    file.write_text(from_container(json.dumps(variables, indent=2)))
    return folder / f"{settings.stack_name}.template.json", file
