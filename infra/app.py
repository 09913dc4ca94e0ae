"""What `cdk synth` and `cdk deploy` run."""

from onceward_infra.application import main

main()
