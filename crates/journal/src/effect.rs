//! What a request does to a service, as far as its method and its name tell.

use brownout_profiles::Effect;

use crate::Call;

const READS: [&str; 20] = [
    "Assume", "Check", "Describe", "Exists", "Fetch", "Find", "Get", "Head", "Health", "List",
    "Lookup", "Ping", "Probe", "Query", "Read", "Scan", "Search", "Validate", "Verify", "Watch",
];
const CREATES: [&str; 7] =
    ["Allocate", "Create", "Insert", "Launch", "Provision", "Register", "Run"];
const DELETES: [&str; 7] =
    ["Delete", "Deprovision", "Deregister", "Destroy", "Release", "Remove", "Terminate"];
/// Steps of a path that is posted to, and stores nothing that lasts.
const QUESTIONS: [&str; 13] = [
    "git-upload-pack",
    "graphql",
    "login",
    "lookup",
    "lookup-self",
    "oauth2",
    "query",
    "renew",
    "renew-self",
    "search",
    "session",
    "token",
    "tokens",
];

impl Call {
    /// There is one for each request to an `http` or `grpc` target.
    pub fn effect(&self) -> Option<Effect> {
        let method = self.method.as_deref().filter(|_| self.protocol.is_any_api())?;
        let is_question = || {
            let mut steps = self.path.iter().flat_map(|path| path.split('/'));
            steps.any(|step| QUESTIONS.contains(&step.trim_start_matches('_')))
        };
        Some(match (method, &self.operation) {
            ("GET" | "POST", Some(operation)) => effect_of(operation),
            ("DELETE", _) => Effect::Delete,
            ("GET" | "HEAD" | "OPTIONS" | "LIST", _) => Effect::Read,
            ("POST" | "PUT", _) if is_question() => Effect::Read,
            ("POST", _) => Effect::Create,
            _ => Effect::Update,
        })
    }
}

/// The verb may come second, as in `BatchGetItem` and `NodeGetInfo`.
fn effect_of(operation: &str) -> Effect {
    let starts = operation.match_indices(char::is_uppercase).map(|(at, _)| at);
    let starts = Vec::from_iter(starts.chain([operation.len()]).take(3));
    let mut words = starts.windows(2).map(|word| &operation[word[0]..word[1]]);
    let known = words.find_map(|word| match () {
        () if READS.contains(&word) => Some(Effect::Read),
        () if CREATES.contains(&word) => Some(Effect::Create),
        () if DELETES.contains(&word) => Some(Effect::Delete),
        () => None,
    });
    known.unwrap_or(Effect::Update)
}

#[test]
fn a_post_is_known_by_its_operation_or_its_path() {
    let effect = |path: &str, operation: &str| {
        let mut call =
            Call::on_loopback(crate::Kind::Request, "api", brownout_profiles::Protocol::Http);
        (call.method, call.path) = (Some("POST".into()), Some(path.into()));
        call.operation = Some(operation.to_owned()).filter(|it| !it.is_empty());
        call.effect().unwrap()
    };
    assert_eq!(effect("/", "DescribeInstances"), Effect::Read);
    assert_eq!(effect("/", "ControllerGetCapabilities"), Effect::Read);
    assert_eq!(effect("/", "RunInstances"), Effect::Create);
    assert_eq!(effect("/", "DeleteReadReplica"), Effect::Delete);
    assert_eq!(effect("/", "ModifyListener"), Effect::Update);
    assert_eq!(effect("/vms", ""), Effect::Create);
    assert_eq!(effect("/v1/auth/kubernetes/login", ""), Effect::Read);
}
