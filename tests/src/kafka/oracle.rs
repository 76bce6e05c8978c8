//! The process that runs `tests/java`: one for each version of Kafka, started on first use.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::sync::{Mutex, OnceLock};

use serde_json::Value;

use super::support::{PATIENCE, output, repository};
use super::version::{QUICK_JVM, Version};

pub struct Oracle {
    port: u16,
    /// The oracle exits when its input closes, so at the end of this process.
    _process: Child,
}

impl Oracle {
    pub fn of(version: Version) -> &'static Self {
        static ORACLES: [OnceLock<Oracle>; 2] = [const { OnceLock::new() }; 2];
        ORACLES[version as usize].get_or_init(|| Self::start(version))
    }

    fn start(version: Version) -> Self {
        let jars = version.classpath();
        let classpath = format!("{}:{jars}", compile(&jars).display());
        let mut process = Command::new("java")
            .args(QUICK_JVM)
            .args(["-Xmx1g", "-cp", &classpath, "Oracle"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("Java is installed");
        // The JVM may print warnings of its own first.
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        let port = lines.find_map(|line| line.unwrap().parse().ok()).expect("the oracle starts");
        Self { port, _process: process }
    }

    /// Gives the call's result or its exception, after passing each of its rows to `on_row`.
    pub fn call(&self, call: &Value, mut on_row: impl FnMut(Value)) -> Result<Value, String> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        stream.set_read_timeout(Some(5 * PATIENCE)).unwrap();
        stream.write_all(format!("{call}\n").as_bytes()).unwrap();
        for line in BufReader::new(stream).lines() {
            let mut reply: Value = serde_json::from_str(&line.unwrap()).unwrap();
            if reply.is_array() {
                on_row(reply);
            } else if let Some(exception) = reply["error"].as_str() {
                return Err(exception.to_owned());
            } else {
                return Ok(reply["ok"].take());
            }
        }
        Err("the oracle hung up".to_owned())
    }
}

/// Compiles the sources into a directory beside the jars, unless they are there already.
pub fn compile(jars: &str) -> PathBuf {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _lock = ONE_AT_A_TIME.lock();
    let entries = fs::read_dir(repository().join("tests/java")).unwrap();
    let mut sources: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "java"));
    sources.sort();
    let mut hasher = DefaultHasher::new();
    sources.iter().for_each(|source| fs::read(source).unwrap().hash(&mut hasher));
    let classes = Path::new(jars).with_file_name(format!("oracle-{:x}", hasher.finish()));
    if !classes.exists() {
        let draft = classes.with_extension(process::id().to_string());
        let mut javac = Command::new("javac");
        javac.args(QUICK_JVM.map(|flag| format!("-J{flag}")));
        javac.args(["--release", "17", "-proc:none", "-cp", jars, "-d"]).arg(&draft);
        output(javac.args(sources));
        if fs::rename(&draft, &classes).is_err() {
            // Another process was quicker.
            fs::remove_dir_all(draft).unwrap();
        }
    }
    classes
}
