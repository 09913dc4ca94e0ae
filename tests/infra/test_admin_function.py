"""The admin function of a real stage."""


def test_it_is_in_the_vpc_capped_and_counted_among_the_connections(production):
    admin = production.of_type("Lambda::Function")["Admin"]

    assert admin["VpcConfig"]["SubnetIds"] == ["subnet-0a1b2c3d", "subnet-1a1b2c3d"]
    assert f"Admin {admin['ReservedConcurrentExecutions']}" in production.printed
    most = production.template["Outputs"]["MysqlConnections"]["Value"]
    assert f"at most {most} MySQL connections" in production.printed


def test_it_may_remove_record_files_but_write_or_send_nothing(production):
    allowed = {pair for pair in production.allowed("Admin") if pair[0][:4] not in {"ec2:", "logs"}}

    assert {action for action, _ in allowed} == {
        *("s3:GetObject", "s3:DeleteObject", "s3:DeleteObjectVersion"),
        *("s3:ListBucket", "s3:ListBucketVersions", "secretsmanager:GetSecretValue", "kms:Decrypt"),
    }
    assert {resource for action, resource in allowed if action.startswith("s3:Delete")} == {
        "Bucket/records/*/geo_coordinates.json",
        "arn:aws:s3:::acme-bahrain/records/*/geo_coordinates.json",
    }
