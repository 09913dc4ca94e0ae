"""The team's existing VPC. Nothing is looked up, so a synth needs no account."""

from aws_cdk import Annotations, Stack
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_iam as iam
from constructs import Construct

from onceward.settings import NetworkSettings
from onceward_infra.resources import acknowledge

_INTERFACE_ACTIONS = [
    "ec2:AssignPrivateIpAddresses",
    "ec2:CreateNetworkInterface",
    "ec2:DeleteNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:UnassignPrivateIpAddresses",
]


class Network(Construct):
    def __init__(self, scope: Construct, settings: NetworkSettings) -> None:
        super().__init__(scope, "Network")
        # The CDK insists on zones, but nothing reads them: the subnets are named one by one.
        self.vpc = ec2.Vpc.from_vpc_attributes(
            self, "Vpc", vpc_id=settings.vpc_id or "", availability_zones=["unused"]
        )
        Annotations.of(self).acknowledge_warning("@aws-cdk/aws-ec2:noSubnetRouteTableId")
        self.subnets = ec2.SubnetSelection(
            subnets=[
                ec2.Subnet.from_subnet_id(self, one, one)
                for one in dict.fromkeys(settings.subnet_ids)
            ]
        )
        self.security_groups = [
            ec2.SecurityGroup.from_security_group_id(self, one, one, mutable=False)
            for one in dict.fromkeys(settings.security_group_ids)
        ]

    def admit(self, role: iam.Role, function_name: str) -> None:
        """Let Lambda, but not the function's own code, manage its network interfaces."""
        stack = Stack.of(self)
        arn = f"arn:{stack.partition}:lambda:{stack.region}:{stack.account}:function:"
        role.add_to_policy(iam.PolicyStatement(actions=_INTERFACE_ACTIONS, resources=["*"]))
        role.add_to_policy(
            iam.PolicyStatement(
                effect=iam.Effect.DENY,
                actions=_INTERFACE_ACTIONS,
                resources=["*"],
                conditions={"ArnEquals": {"lambda:SourceFunctionArn": arn + function_name}},
            )
        )
        acknowledge(
            role,
            "AwsSolutions-IAM5[Resource::*]",
            "Lambda needs these on every resource to join a VPC. The code itself is denied them.",
        )
