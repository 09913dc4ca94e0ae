"""Run by SAM's own interpreter: prints what `sam local invoke` would give each container."""

import json
import sys
from pathlib import Path

from samcli.commands.local.lib.local_lambda import LocalLambdaRunner
from samcli.lib.providers.sam_function_provider import SamFunctionProvider
from samcli.lib.providers.sam_stack_provider import SamLocalStackProvider

template, *variables = map(Path, sys.argv[1:])
provider = SamFunctionProvider(SamLocalStackProvider.get_stacks(str(template))[0])
runner = LocalLambdaRunner(
    None,
    provider,
    cwd=str(template.parent),
    real_path=str(template.parent),
    env_vars_values=json.loads(variables[0].read_bytes()) if variables else {},
)
found = {}
for function in provider.get_all():
    config = runner.get_invoke_config(function)
    found[function.name] = {
        "code": config.code_abs_path,
        "handler": config.handler,
        "runtime": config.runtime,
        "variables": config.env_vars.resolve(),
    }
print(json.dumps(found))
