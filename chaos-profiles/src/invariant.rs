//! The CEL expression of `always`.

use std::collections::BTreeMap;
use std::time::Duration;

use cel::{Context, Deadline, Program};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_BYTES: usize = 512;
/// The library recurses once for each operator and many times for each bracket.
const STACK_BYTES: usize = 256 << 20;
const LONGEST_EVALUATION: Duration = Duration::from_secs(5);

/// A CEL expression. The plural name of a resource stands for the list of its objects.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Invariant(String);

impl TryFrom<String> for Invariant {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!(
                "the expression has more than {MAX_BYTES} bytes; split it over several `always`"
            ));
        }
        let invariant = Self(text);
        on_deep_stack(|| invariant.program().map(drop)).map(|()| invariant)
    }
}

impl Invariant {
    fn program(&self) -> Result<Program, String> {
        Program::compile(&self.0).map_err(|errors| {
            format!(
                "this is no CEL expression: {}",
                errors.to_string().lines().next().unwrap_or_default()
            )
        })
    }

    /// Its variables, among which are the resources that it is about.
    pub fn names(&self) -> Vec<String> {
        let names = |program: Program| {
            program.references().variables().into_iter().map(Into::into).collect()
        };
        on_deep_stack(|| self.program().map(names)).unwrap_or_default()
    }

    pub fn holds(&self, objects: &BTreeMap<String, Value>) -> Result<bool, String> {
        on_deep_stack(|| self.evaluate(objects))
    }

    fn evaluate(&self, objects: &BTreeMap<String, Value>) -> Result<bool, String> {
        let deadline = Deadline::after(LONGEST_EVALUATION);
        let mut context = Context::default();
        context.set_interrupt(&deadline);
        for (name, list) in objects {
            context.add_variable(name, Signed(list)).map_err(|error| error.to_string())?;
        }
        match self.program()?.execute(&context).map_err(|error| error.to_string())? {
            cel::Value::Bool(holds) => Ok(holds),
            _ => Err("its value is neither true nor false".into()),
        }
    }
}

fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T, String> + Send) -> Result<T, String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        thread
            .map_err(|error| error.to_string())?
            .join()
            .map_err(|_| "the CEL library cannot handle it")?
    })
}

/// Kubernetes' integers are CEL's `int`. JSON would make most of them `uint`, to which no `int` can be added.
struct Signed<'a>(&'a Value);

impl Serialize for Signed<'_> {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => out.collect_seq(items.iter().map(Signed)),
            Value::Object(fields) => {
                out.collect_map(fields.iter().map(|(key, it)| (key, Signed(it))))
            }
            other => match other.as_i64() {
                Some(number) => out.serialize_i64(number),
                None => other.serialize(out),
            },
        }
    }
}

#[test]
fn an_expression_is_true_false_or_says_what_is_wrong() {
    let objects = BTreeMap::from([("pods".into(), serde_json::json!([{"spec": {"size": 2}}]))]);
    let holds = |text: &str| Invariant::try_from(text.to_owned())?.holds(&objects);
    assert_eq!(holds("pods.all(p, p.spec.size + 1 == 3 && !has(p.status))"), Ok(true));
    assert_eq!(holds("size(pods) > 1"), Ok(false));
    assert!(holds("pods.all(p, p.status.ready)").unwrap_err().contains("status"));
    assert!(holds("pods.all(").unwrap_err().contains("no CEL expression"));
    assert!(holds(&"(".repeat(MAX_BYTES)).is_err());
}
