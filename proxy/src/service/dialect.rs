//! Errors in the form that a service's own SDK parses. The request shows which that is.

use brownout_journal::RequestHead;
use http::StatusCode;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use serde_json::json;

use crate::http::head::{Head, is_signed, text};

const JSON: &str = "application/json";
const XML: &str = "text/xml";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    AwsJson,
    /// Route 53 and CloudFront have it too.
    AwsQuery,
    Ec2,
    S3,
    Azure,
    Google,
    Vault,
    Json,
    Text,
}

pub(crate) struct Complaint<'a> {
    pub status: StatusCode,
    /// In place of the code that the service usually gives.
    pub code: Option<&'a str>,
    pub message: &'a str,
    pub request_id: &'a str,
}

pub(crate) struct Worded {
    pub status: StatusCode,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Dialect {
    /// `has_operation` says that the call is named in a header, a query or a form.
    pub fn of(head: &Head, has_operation: bool) -> Self {
        let header = |name| text(&head.headers, name);
        let host = head.header("host").concat();
        let is_json = |name| text(&head.headers, name).contains("json");
        // The credential is KEY/DATE/REGION/SERVICE/aws4_request.
        let credential =
            [text(&head.headers, AUTHORIZATION), &head.query("X-Amz-Credential").concat()].concat();
        let service = credential.split("/aws4_request").next().and_then(|it| it.rsplit('/').next());
        let is_aws = has_operation || is_signed(&head.uri, &head.headers);
        match service.unwrap_or_default() {
            _ if !header("x-amz-target").is_empty() => Self::AwsJson,
            "s3" if is_aws => Self::S3,
            "ec2" if is_aws => Self::Ec2,
            "route53" | "cloudfront" if is_aws => Self::AwsQuery,
            _ if has_operation => Self::AwsQuery,
            _ if is_aws => Self::AwsJson,
            _ if !header("x-vault-token").is_empty() || !header("x-vault-request").is_empty() => {
                Self::Vault
            }
            _ if !header("x-goog-api-client").is_empty() || host.contains(".googleapis.com") => {
                Self::Google
            }
            _ if !header("x-ms-client-request-id").is_empty() || host.contains(".azure.") => {
                Self::Azure
            }
            _ if is_json(ACCEPT) || is_json(CONTENT_TYPE) => Self::Json,
            _ => Self::Text,
        }
    }

    /// Whether its errors have a place of their own for the request's id.
    pub fn is_aws(self) -> bool {
        matches!(self, Self::AwsJson | Self::AwsQuery | Self::Ec2 | Self::S3)
    }

    pub fn word(self, complaint: &Complaint<'_>) -> Worded {
        let Complaint { message, request_id: id, .. } = *complaint;
        let (status, usual_code) = self.usual(complaint.status);
        let code = complaint.code.unwrap_or(&usual_code);
        let in_xml =
            format!("<Code>{}</Code><Message>{}</Message>", escaped(code), escaped(message));
        let (content_type, id_header, body) = match self {
            Self::AwsJson => {
                let body = json!({"__type": code, "message": message});
                ("application/x-amz-json-1.1", "x-amzn-requestid", body.to_string())
            }
            Self::AwsQuery => {
                let blame = if status.is_server_error() { "Receiver" } else { "Sender" };
                let error = format!("<Error><Type>{blame}</Type>{in_xml}</Error>");
                (
                    XML,
                    "x-amzn-requestid",
                    format!("<ErrorResponse>{error}<RequestId>{id}</RequestId></ErrorResponse>"),
                )
            }
            Self::Ec2 => {
                let errors = format!("<Errors><Error>{in_xml}</Error></Errors>");
                (
                    XML,
                    "x-amzn-requestid",
                    format!("<Response>{errors}<RequestID>{id}</RequestID></Response>"),
                )
            }
            Self::S3 => (
                "application/xml",
                "x-amz-request-id",
                format!("<Error>{in_xml}<RequestId>{id}</RequestId></Error>"),
            ),
            Self::Azure => (
                JSON,
                "x-ms-request-id",
                json!({"error": {"code": code, "message": message}}).to_string(),
            ),
            Self::Google => {
                let error = json!({"code": status.as_u16(), "message": message, "status": code});
                (JSON, "x-request-id", json!({"error": error}).to_string())
            }
            Self::Vault => (JSON, "x-request-id", json!({"errors": [message]}).to_string()),
            Self::Json => {
                (JSON, "x-request-id", json!({"error": code, "message": message}).to_string())
            }
            Self::Text => ("text/plain; charset=utf-8", "x-request-id", format!("{message}\n")),
        };
        let mut headers = vec![("content-type", content_type.into()), (id_header, id.into())];
        headers.extend((self == Self::AwsJson).then(|| ("x-amzn-errortype", code.into())));
        Worded { status, headers, body }
    }

    /// AWS's older APIs throttle with another status than 429.
    fn usual(self, status: StatusCode) -> (StatusCode, String) {
        let (status, code) = match (self, status.as_u16()) {
            (Self::S3, 429) => (StatusCode::SERVICE_UNAVAILABLE, "SlowDown"),
            (Self::Ec2, 429) => (StatusCode::SERVICE_UNAVAILABLE, "RequestLimitExceeded"),
            (Self::AwsQuery, 429) => (StatusCode::BAD_REQUEST, "Throttling"),
            (Self::AwsJson, 429) => (status, "ThrottlingException"),
            (Self::S3 | Self::Ec2, 500) => (status, "InternalError"),
            (Self::AwsJson | Self::AwsQuery, 500) => (status, "InternalFailure"),
            (Self::Ec2, 503) => (status, "Unavailable"),
            (Self::Ec2, 403) => (status, "UnauthorizedOperation"),
            (Self::AwsJson, 403) => (status, "AccessDeniedException"),
            (Self::AwsQuery | Self::S3, 403) => (status, "AccessDenied"),
            (Self::Google, _) => (status, rpc_code(status).1),
            _ => return (status, status.canonical_reason().unwrap_or("Error").replace(' ', "")),
        };
        (status, code.into())
    }
}

/// The gRPC code that Google's APIs pair with an HTTP status, by number and name.
pub(crate) fn rpc_code(status: StatusCode) -> (u8, &'static str) {
    match status.as_u16() {
        400 => (3, "INVALID_ARGUMENT"),
        401 => (16, "UNAUTHENTICATED"),
        403 => (7, "PERMISSION_DENIED"),
        404 => (5, "NOT_FOUND"),
        409 => (10, "ABORTED"),
        412 => (9, "FAILED_PRECONDITION"),
        429 => (8, "RESOURCE_EXHAUSTED"),
        499 => (1, "CANCELLED"),
        500 => (13, "INTERNAL"),
        501 => (12, "UNIMPLEMENTED"),
        502 | 503 => (14, "UNAVAILABLE"),
        504 => (4, "DEADLINE_EXCEEDED"),
        _ => (2, "UNKNOWN"),
    }
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[test]
fn the_request_shows_the_dialect() {
    let dialect = |name: &'static str, value: &str, has_operation| {
        let headers = http::HeaderMap::from_iter([(
            http::HeaderName::from_static(name),
            value.parse().unwrap(),
        )]);
        Dialect::of(&Head { uri: "/".parse().unwrap(), headers }, has_operation)
    };
    let signed = |service| {
        format!("AWS4-HMAC-SHA256 Credential=A/20260101/eu/{service}/aws4_request, Signature=0")
    };
    assert_eq!(dialect("authorization", &signed("s3"), true), Dialect::S3);
    assert_eq!(dialect("authorization", &signed("iam"), true), Dialect::AwsQuery);
    assert_eq!(dialect("authorization", &signed("eks"), false), Dialect::AwsJson);
    assert_eq!(dialect("authorization", "Bearer a/s3", false), Dialect::Text);
    assert_eq!(dialect("x-vault-token", "root", false), Dialect::Vault);
    assert_eq!(dialect("accept", "application/json", false), Dialect::Json);
}
