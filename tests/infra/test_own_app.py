"""The CDK apps of docs/adding-a-job.md."""

import json
import zipfile

import pytest

from tests.infra.stages import CASES_ONLY, synthesize
from tests.support.manual import examples

pytestmark = pytest.mark.packaging

JOB, WHOLE_STACK, OWN_STACK = examples("adding-a-job.md", "python")
(TABLE,) = examples("adding-a-job.md", "toml")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "invoices.py").write_text(JOB)
    return tmp_path


def test_a_team_can_grant_its_job_more(project):
    stage = synthesize(project, CASES_ONLY + TABLE, WHOLE_STACK)

    assert ("s3:GetObject", "arn:aws:s3:::acme-invoices/*") in stage.allowed("InvoiceWorker")
    alarms = json.dumps(stage.of_type("CloudWatch::Alarm"))
    assert alarms.count("InvoiceDlq") == alarms.count("CaseDlq") > 0


def test_the_job_construct_works_in_a_stack_of_the_teams_own(project):
    stage = synthesize(project, CASES_ONLY + TABLE, OWN_STACK)

    functions = stage.of_type("Lambda::Function").keys()
    assert functions >= {"InvoiceWorker", "InvoiceScheduler"}
    assert "CaseWorker" not in functions
    assert stage.of_type("SQS::Queue").keys() >= {"InvoiceQueue", "InvoiceDlq"}
    with zipfile.ZipFile(*project.glob("cdk.out/asset.*.zip")) as bundle:
        assert bundle.read("invoices.py").decode() == JOB
