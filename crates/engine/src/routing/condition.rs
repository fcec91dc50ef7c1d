//! A CEL expression over a record, checked once and then run under a budget.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelString};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{Context, Env, ExecutionError, FunctionContext, IdedExpr, RuntimeOptions};
use kubeweir_record::Value;

use super::compiler::{self, ConditionError, INPUT_PREFIX, Input, MATCHES, OPERAND, Program};
use crate::ContextSettings;
use crate::context::{KeyFilter, LateFields};

/// For all the macros of one expression on one record. It is ten times the endpoints of the largest Service.
const MAX_ITERATIONS: u64 = 100_000;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings).expect("the extension fits the standard library");
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

thread_local! {
    /// The failure of an operand, in the evaluation under way. Of several errors under `&&`, `||` or a macro, the
    /// interpreter keeps one. If that were an absent field's, a later route could drop the record.
    static FAILURE: Cell<Option<ExecutionError>> = const { Cell::new(None) };
}

#[derive(Clone)]
pub struct Condition(Arc<Compiled>);

struct Compiled {
    source: String,
    expression: IdedExpr,
    inputs: Vec<Input>,
    context: Context<'static, 'static>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Match,
    NoMatch,
    Failed,
}

impl FromStr for Condition {
    type Err = ConditionError;

    fn from_str(source: &str) -> Result<Self, ConditionError> {
        let Program { expression, inputs, patterns, operands } = compiler::compile(source, &ENV)?;
        let mut context = Context::with_env(Arc::clone(&ENV));
        let matches = move |text: Arc<String>, pattern: i64| patterns[pattern as usize].is_match(&text);
        context.add_function(MATCHES, matches).expect("no standard function has this name");
        let operand =
            move |call: &FunctionContext<'_, '_>, index: i64| run_operand(&operands[index as usize], call.ptx);
        context.add_function(OPERAND, operand).expect("no standard function has this name");
        Ok(Self(Arc::new(Compiled { source: source.to_owned(), expression, inputs, context })))
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.source.fmt(f)
    }
}

impl Condition {
    /// Refuses a label or an annotation that no record has under these settings.
    pub fn check_keys(&self, context: &ContextSettings) -> Result<(), ConditionError> {
        let keys = KeyFilter::new(context);
        for path in self.paths() {
            let [field, key] = path else { continue };
            let fix = match field.as_str() {
                "labels" | "namespaceLabels" if !keys.publishes_label(key.as_bytes()) => {
                    "name it in context.labels.allow, and not in deny"
                }
                "annotations" | "namespaceAnnotations" if !keys.publishes_annotation(key.as_bytes()) => {
                    "add it to context.annotations"
                }
                _ => continue,
            };
            return Err(ConditionError::UnpublishedKey { field: field.clone(), key: key.clone(), fix });
        }
        Ok(())
    }

    /// The fields that it reads.
    pub(super) fn paths(&self) -> impl Iterator<Item = &[String]> {
        self.0.inputs.iter().map(|input| &input.path[..])
    }

    /// `values` are those of [`Self::paths`]. If the answer depends on one that is `late`, it is [`Verdict::Failed`].
    pub(super) fn evaluate<'v, 'a: 'v>(
        &self,
        values: impl Iterator<Item = Option<&'v Value<'a>>>,
        late: LateFields,
    ) -> Result<Verdict, ExecutionError> {
        let is_late = |input: &Input| late != LateFields::NONE && late.overlaps(LateFields::read_by(&input.path));
        let read = |(input, value): (&Input, Option<&'v Value<'a>>)| match input.is_test {
            _ if is_late(input) => None,
            true => Some(boxed(CelBool::from(value.is_some_and(|value| *value != Value::Flag(false))))),
            false => value.map(to_cel),
        };
        let inputs = Inputs(self.0.inputs.iter().zip(values).map(read).collect());
        let mut scope = self.0.context.new_inner_scope();
        scope.set_variable_resolver(&inputs);
        let outcome = run(&self.0.expression, &scope);
        match (outcome, FAILURE.take()) {
            (Ok(true), _) => Ok(Verdict::Match),
            (Ok(false), _) => Ok(Verdict::NoMatch),
            (Err(error), None) if is_absence(&error) && self.0.inputs.iter().any(is_late) => Ok(Verdict::Failed),
            (Err(error), failure) if is_absence(&error) => failure.map_or(Ok(Verdict::NoMatch), Err),
            (Err(error), _) => Err(error),
        }
    }
}

fn run(expression: &IdedExpr, scope: &Context<'_, '_>) -> Result<bool, ExecutionError> {
    match scope.resolve(expression)? {
        cel::Value::Bool(answer) => Ok(answer),
        other => Err(ExecutionError::UnexpectedType { got: other.type_of().to_string(), want: "bool".into() }),
    }
}

/// `scope` is that of the call, so it has the macros' variables and what is left of the budget.
fn run_operand(operand: &IdedExpr, scope: &Context<'_, '_>) -> Result<bool, ExecutionError> {
    run(operand, scope).inspect_err(|error| {
        if !is_absence(error) {
            FAILURE.set(Some(error.clone()));
        }
    })
}

fn is_absence(error: &ExecutionError) -> bool {
    match error {
        ExecutionError::NoSuchKey(_) => true,
        ExecutionError::UndeclaredReference(name) => name.starts_with(INPUT_PREFIX),
        _ => false,
    }
}

struct Inputs<'v>(Vec<Option<Box<dyn Val + 'v>>>);

impl VariableResolver for Inputs<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        let index: usize = variable.strip_prefix(INPUT_PREFIX)?.parse().ok()?;
        Some(CowVal::Borrowed(self.0.get(index)?.as_deref()?))
    }
}

fn to_cel<'v>(value: &'v Value<'_>) -> Box<dyn Val + 'v> {
    match value {
        Value::Text(text) => boxed(string(text)),
        Value::Integer(integer) => boxed(CelInt::from(*integer)),
        Value::Seconds(seconds) => boxed(CelDouble::from(*seconds)),
        Value::Flag(is_set) => boxed(CelBool::from(*is_set)),
        Value::List(items) => boxed(CelList::from(items.iter().map(to_cel).collect::<Vec<_>>())),
        Value::Object(fields) => {
            let entries = fields.iter().map(|(name, value)| (CelMapKey::String(string(name)), to_cel(value)));
            boxed(CelMap::from(entries.collect::<HashMap<_, _>>()))
        }
    }
}

fn string(text: &[u8]) -> CelString<'_> {
    str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text).into(), Into::into)
}

fn boxed<'v>(value: impl Val + 'v) -> Box<dyn Val + 'v> {
    Box::new(value)
}
