"""Calls services with requests and boto3, and prints what each library makes of the reply."""

import boto3
import requests
from botocore.config import Config
from botocore.exceptions import ClientError

print("requests:", requests.get("https://api.test/ok", timeout=30).json())
print("requests:", requests.get("https://api.test/bad", headers={"X-Vault-Token": "t"}, timeout=30).json())

session = boto3.Session(aws_access_key_id="dummy", aws_secret_access_key="dummy-secret", region_name="eu-west-1")
for service, operation in [
    ("dynamodb", "list_backups"),
    ("dynamodb", "list_tables"),
    ("ec2", "describe_instances"),
    ("eks", "list_clusters"),
    ("route53", "list_hosted_zones"),
    ("s3", "list_buckets"),
    ("sns", "list_topics"),
]:
    client = session.client(service, config=Config(retries={"total_max_attempts": 1}))
    try:
        print(f"{service}:", next(iter(getattr(client, operation)())))
    except ClientError as error:
        print(f"{service}:", error.response["Error"]["Code"], len(error.response["ResponseMetadata"]["RequestId"]))
