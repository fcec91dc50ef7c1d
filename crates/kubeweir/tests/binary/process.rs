//! Starts the binary, and reads what it prints and serves.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use kubeweir_standin::{Cluster, Server};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// The binary, with no way to find a cluster that it is not given.
pub(crate) fn kubeweir(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubeweir"));
    command.args(args).env_clear().env("KUBECONFIG", "/dev/null").stdin(Stdio::null());
    command
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Outcome {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    pub(crate) fn records(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub(crate) fn expect(self, code: i32, in_stderr: &[&str]) -> Self {
        assert!(self.code == Some(code) && in_stderr.iter().all(|part| self.stderr.contains(part)), "{self:#?}");
        self
    }
}

/// One field of each record that has it, as text.
pub(crate) fn column(records: &[Value], pointer: &str) -> Vec<String> {
    let values = records.iter().filter_map(|record| record.pointer(pointer));
    values.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned)).collect()
}

pub(crate) fn write(folder: &TempDir, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    fs::write(&path, content).unwrap();
    path
}

#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match check() {
            Some(found) => return found,
            None if start.elapsed() > PATIENCE => panic!("gave up waiting for {what}"),
            None => sleep(Duration::from_millis(20)),
        }
    }
}

pub(crate) fn empty_cluster() -> Server {
    Server::start(Cluster::new()).unwrap()
}

/// A command that runs against a stand-in until it is stopped.
pub(crate) struct Daemon {
    pub(crate) child: Child,
    folder: TempDir,
}

impl Daemon {
    pub(crate) fn start(server: &Server, args: &[&str], config: &str) -> Self {
        Self::start_with(server, kubeweir(args), config, |path| File::create(path).unwrap().into())
    }

    /// Its standard output is a pipe, in `child.stdout`.
    pub(crate) fn start_piped(server: &Server, args: &[&str]) -> Self {
        Self::start_with(server, kubeweir(args), "", |_| Stdio::piped())
    }

    /// With these limits on open files.
    pub(crate) fn start_limited(server: &Server, args: &[&str], config: &str, soft: u32, hard: u32) -> Self {
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().arg("-c").arg(format!(r#"ulimit -Sn {soft} && ulimit -Hn {hard} && exec "$0" "$@""#));
        shell.arg(env!("CARGO_BIN_EXE_kubeweir")).args(args);
        Self::start_with(server, shell, config, |path| File::create(path).unwrap().into())
    }

    fn start_with(server: &Server, mut command: Command, config: &str, stdout: impl Fn(&Path) -> Stdio) -> Self {
        let folder = TempDir::new().unwrap();
        let child = command
            .args(["--listen", "127.0.0.1:0", "--config"])
            .arg(write(&folder, "config.yaml", config))
            .env("KUBECONFIG", write(&folder, "kubeconfig", server.kubeconfig()))
            .stdout(stdout(&write(&folder, "stdout", "")))
            .stderr(File::create(folder.path().join("stderr")).unwrap())
            .spawn()
            .unwrap();
        Self { child, folder }
    }

    pub(crate) fn connect(&self) -> TcpStream {
        let address = eventually("the metrics address", || {
            Some(self.outcome().stderr.split_once("serving metrics address=")?.1.split_once('\n')?.0.to_owned())
        });
        TcpStream::connect(address).unwrap()
    }

    /// The status code and the body.
    pub(crate) fn get(&self, path: &str) -> (u16, String) {
        let mut socket = self.connect();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(format!("GET {path} HTTP/1.1\r\nHost: kubeweir\r\n\r\n").as_bytes()).unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
    }

    #[track_caller]
    pub(crate) fn ready_as(self, role: &str) -> Self {
        self.await_readiness(200, role);
        self
    }

    #[track_caller]
    pub(crate) fn await_readiness(&self, code: u16, words: &str) {
        eventually(words, || Some(self.get("/readyz")).filter(|(got, body)| *got == code && body.contains(words)));
    }

    #[track_caller]
    pub(crate) fn await_metric(&self, series: &str, value: u64) {
        let line = format!("{series} {value}");
        eventually(&line, || self.get("/metrics").1.lines().any(|each| each == line).then_some(()));
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// What it has printed so far.
    pub(crate) fn outcome(&self) -> Outcome {
        let read = |name| fs::read_to_string(self.folder.path().join(name)).unwrap();
        Outcome { code: None, stdout: read("stdout"), stderr: read("stderr") }
    }

    pub(crate) fn stop(self) -> Outcome {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub(crate) fn wait(mut self) -> Outcome {
        let status = eventually("the process to end", || self.child.try_wait().unwrap());
        Outcome { code: status.code(), ..self.outcome() }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.outcome().stderr);
        }
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}
