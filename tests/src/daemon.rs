//! The `kubeweir` program, run as a user runs it: a config file, flags, signals and HTTP.

use std::{
    cell::Cell,
    env,
    ffi::OsString,
    fs,
    path::PathBuf,
    process::{Command, ExitStatus},
    rc::Rc,
};

use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    CLUSTER, Cluster, Proxy, Record, eventually,
    process::{Process, Scratch},
};

/// The program that `KUBEWEIR_PROGRAM` names, as `tests/real-stack` has it, else the one built with the running example.
pub(crate) fn program() -> PathBuf {
    env::var_os("KUBEWEIR_PROGRAM").map(PathBuf::from).unwrap_or_else(|| {
        let example = env::current_exe().expect("the example's own path");
        example.ancestors().nth(2).expect("an example is in the target folder's examples").join("kubeweir")
    })
}

/// A way to run kubeweir. Its clones share one folder, so a failure prints the log of every run in order.
#[derive(Clone, Debug)]
pub struct Kubeweir {
    config: Value,
    kubeconfig: PathBuf,
    context: Option<&'static str>,
    variables: Vec<(&'static str, OsString)>,
    descriptor_limit: Option<u32>,
    scratch: Rc<Scratch>,
    runs: Rc<Cell<u32>>,
}

impl Kubeweir {
    /// Watches `cluster` and prints.
    pub fn new(cluster: &Cluster) -> Self {
        Self::with_kubeconfig(cluster.kubeconfig())
    }

    pub fn with_kubeconfig(kubeconfig: PathBuf) -> Self {
        Self {
            config: json!({"cluster": CLUSTER, "listen": "127.0.0.1:0"}),
            kubeconfig,
            context: None,
            variables: Vec::new(),
            descriptor_limit: None,
            scratch: Rc::new(Scratch::new(200)),
            runs: Rc::default(),
        }
    }

    pub fn configured(&self, config: Value) -> Self {
        let mut changed = self.clone();
        merge(&mut changed.config, config);
        changed
    }

    pub fn through(&self, proxy: &Proxy) -> Self {
        Self { kubeconfig: proxy.kubeconfig(), ..self.clone() }
    }

    pub fn in_context(&self, context: &'static str) -> Self {
        Self { context: Some(context), ..self.clone() }
    }

    pub fn with_variable(&self, name: &'static str, value: impl Into<OsString>) -> Self {
        let mut changed = self.clone();
        changed.variables.push((name, value.into()));
        changed
    }

    /// Both the soft limit and the hard one.
    pub fn with_descriptor_limit(&self, limit: u32) -> Self {
        Self { descriptor_limit: Some(limit), ..self.clone() }
    }

    /// Starts a command, and waits for nothing.
    pub fn spawn(&self, arguments: &[&str]) -> Daemon {
        let run = self.runs.replace(self.runs.get() + 1);
        let name = format!("{run:02}-{}", arguments[0]);
        let config = self.scratch.path().join(format!("{name}.yaml"));
        fs::write(&config, format!("{:#}", self.config)).expect("the config is written");

        let mut command = Command::new(program());
        if let Some(limit) = self.descriptor_limit {
            command = Command::new("/bin/sh");
            command.arg("-c").arg(format!(r#"ulimit -n {limit} && exec "$0" "$@""#)).arg(program());
        }
        command.env_clear().env("KUBECONFIG", &self.kubeconfig).envs(self.variables.clone());
        command.args(arguments).arg("--config").arg(config);
        command.args(self.context.iter().flat_map(|context| ["--context", context]));
        Daemon::start(&mut command, &self.scratch, &name)
    }

    /// Runs a command to its end.
    pub async fn execute(&self, arguments: &[&str]) -> Outcome {
        self.spawn(arguments).exit().await
    }

    /// Runs `check` until it ends with `code` and says all of `words`, since a grant takes a moment to come into force.
    pub async fn check_until(&self, code: i32, words: &[&str]) -> String {
        eventually(&format!("check to exit with {code} and say {words:?}"), async || {
            let Outcome { status, output, .. } = self.execute(&["check"]).await;
            let is_so = status.code() == Some(code) && words.iter().all(|words| output.contains(words));
            if is_so { Ok(output) } else { Err(format!("{status}\n{output}")) }
        })
        .await
    }

    /// Runs `check` until its only complaint is that a lone broker's topics have one replica.
    pub async fn check_passes_on_one_broker(&self) {
        eventually("check to pass", async || {
            let report = self.check_until(0, &["kubeweir can run, but see the warnings"]).await;
            let mut warnings = report.lines().filter(|line| line.starts_with("  warning "));
            if warnings.all(|line| line.contains(" has 1 replica ")) { Ok(()) } else { Err(report) }
        })
        .await;
    }

    /// Starts the daemon, and waits until it leads with every watch current.
    pub async fn lead(&self) -> Daemon {
        let mut daemon = self.spawn(&["run"]);
        daemon.ready_as("leader").await;
        daemon
    }

    pub async fn stand_by(&self) -> Daemon {
        let mut daemon = self.spawn(&["run"]);
        daemon.ready_as("standby").await;
        daemon
    }
}

fn merge(base: &mut Value, overlay: Value) {
    match overlay {
        Value::Object(entries) => entries.into_iter().for_each(|(key, value)| merge(&mut base[key], value)),
        value => *base = value,
    }
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub log: String,
    /// All of standard output.
    pub output: String,
    pub printed: Vec<Record>,
}

impl Outcome {
    #[track_caller]
    pub fn assert_success(&self) {
        assert!(self.status.success(), "kubeweir ended with {}", self.status);
    }

    /// Asserts exit code 1, with each of `words` in the explanation.
    #[track_caller]
    pub fn assert_refusal(&self, words: &[&str]) {
        assert_eq!(self.status.code(), Some(1), "kubeweir ended with {}", self.status);
        for word in words {
            assert!(self.log.contains(word), "the refusal does not mention {word:?}");
        }
    }
}

/// A running command, killed when dropped.
#[derive(Debug)]
pub struct Daemon {
    process: Process,
    stdout: PathBuf,
    log: PathBuf,
    _scratch: Rc<Scratch>,
}

impl Daemon {
    pub(crate) fn start(command: &mut Command, scratch: &Rc<Scratch>, name: &str) -> Self {
        let [stdout, log] = ["out", "log"].map(|extension| scratch.path().join(format!("{name}.{extension}")));
        Self { process: Process::spawn(command, &stdout, &log), stdout, log, _scratch: scratch.clone() }
    }

    pub fn process_id(&self) -> u32 {
        self.process.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).expect("the log is text")
    }

    /// The whole lines of JSON printed so far.
    pub fn printed(&self) -> Vec<Record> {
        let printed = fs::read(&self.stdout).expect("the output is readable");
        let lines = printed.split_inclusive(|&byte| byte == b'\n');
        lines.filter(|line| line.starts_with(b"{") && line.ends_with(b"\n")).map(Record::parse).collect()
    }

    /// `kill -9`.
    pub fn kill(mut self) {
        self.assert_running();
    }

    pub fn freeze(&self) {
        self.process.signal(Signal::STOP);
    }

    pub fn wake(&self) {
        self.process.signal(Signal::CONT);
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub async fn terminate(mut self) -> Outcome {
        self.assert_running();
        self.process.signal(Signal::TERM);
        let outcome = self.exit().await;
        outcome.assert_success();
        outcome
    }

    pub async fn exit(mut self) -> Outcome {
        let status = eventually("an exit", async || self.process.exit_status().ok_or("still running".into())).await;
        let output = String::from_utf8_lossy(&fs::read(&self.stdout).expect("the output is readable")).into_owned();
        Outcome { status, log: self.log(), output, printed: self.printed() }
    }

    /// The status and body of one of the daemon's HTTP pages.
    pub async fn get(&mut self, path: &str) -> (u16, String) {
        eventually(path, async || {
            self.assert_running();
            let address = self.address().ok_or("the log has no address")?;
            http_get(&address, path).await.map_err(|error| error.to_string())
        })
        .await
    }

    /// Waits until `/readyz` answers 200 with `role`.
    pub async fn ready_as(&mut self, role: &str) {
        eventually(&format!("a ready {role}"), async || match self.get("/readyz").await {
            (200, body) if body.trim() == role => Ok(()),
            answer => Err(format!("{answer:?}")),
        })
        .await;
    }

    /// Waits until `/readyz` fails with a cause that has `word` in it. `/healthz` must be up meanwhile.
    pub async fn unready_because(&mut self, word: &str) {
        eventually(&format!("/readyz to fail and mention {word:?}"), async || match self.get("/readyz").await {
            (503, cause) if cause.contains(word) => Ok(()),
            answer => Err(format!("{answer:?}")),
        })
        .await;
        assert_eq!(self.get("/healthz").await.0, 200, "a restart would not help");
    }

    /// The sum of the series that start with `prefix`, of which there must be one.
    pub async fn metric(&mut self, prefix: &str) -> f64 {
        let (_, page) = self.get("/metrics").await;
        let series = page.lines().filter(|line| line.starts_with(prefix));
        let values = series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
        values.reduce(|sum, value| sum + value).unwrap_or_else(|| panic!("no {prefix} in:\n{page}"))
    }

    fn assert_running(&mut self) {
        if let Some(status) = self.process.exit_status() {
            panic!("kubeweir ended by itself with {status}");
        }
    }

    pub(crate) fn address(&self) -> Option<String> {
        let log = self.log();
        let line = log.split_inclusive('\n').find(|line| line.contains("serving metrics") && line.ends_with('\n'))?;
        let port = line.split_once("127.0.0.1:")?.1.split(|c: char| !c.is_ascii_digit()).next()?;
        Some(format!("127.0.0.1:{port}"))
    }
}

pub(crate) async fn http_get(address: &str, path: &str) -> std::io::Result<(u16, String)> {
    let mut socket = TcpStream::connect(address).await?;
    socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    let mut response = String::new();
    socket.read_to_string(&mut response).await?;
    let parsed = response.split_once("\r\n\r\n").and_then(|(head, body)| {
        let status = head.split(' ').nth(1)?.parse().ok()?;
        Some((status, body.to_owned()))
    });
    parsed.ok_or_else(|| std::io::Error::other(format!("not HTTP: {response:?}")))
}
