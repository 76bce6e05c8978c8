//! Clusters run by `scripts/kafka`. They end with this process, even if it is killed.

use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::OnceLock;
use std::{env, fs, thread};

use kring::Config;

use super::java::Java;
use super::oracle::compile;
use super::proxy::Proxy;
use super::support::{PATIENCE, output, script, unique};
use super::version::Version;

pub struct Cluster {
    dir: PathBuf,
    bootstrap: String,
    java: Java,
    proxy: Proxy,
}

impl Cluster {
    /// The shared broker of Kafka 4.4, on transaction protocol V2.
    pub fn v2() -> &'static Self {
        static SHARED: OnceLock<Cluster> = OnceLock::new();
        SHARED.get_or_init(|| Self::builder().start())
    }

    /// The shared broker of Kafka 4.4, on transaction protocol V1.
    pub fn v1() -> &'static Self {
        static SHARED: OnceLock<Cluster> = OnceLock::new();
        SHARED.get_or_init(|| Self::builder().transaction_version(1).start())
    }

    /// The shared broker of Kafka 3.9, which knows only V1.
    pub fn v3_9() -> &'static Self {
        static SHARED: OnceLock<Cluster> = OnceLock::new();
        SHARED.get_or_init(|| Self::builder().version(Version::V3_9).start())
    }

    pub fn v2_8() -> &'static Self {
        static SHARED: OnceLock<Cluster> = OnceLock::new();
        SHARED.get_or_init(|| Self::builder().version(Version::V2_8).start())
    }

    pub fn v2_1() -> &'static Self {
        static SHARED: OnceLock<Cluster> = OnceLock::new();
        SHARED.get_or_init(|| Self::builder().version(Version::V2_1).start())
    }

    /// A private cluster, which stops when it is dropped: by default, one broker of Kafka 4.4.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder { version: Version::V4_4, brokers: 1, options: Vec::new() }
    }

    /// The addresses of the plaintext listener.
    pub fn bootstrap(&self) -> &str {
        &self.bootstrap
    }

    /// A configuration for this cluster whose timeouts a stalled machine does not hit.
    pub fn config(&self) -> Config {
        Config::new(self.bootstrap())
            .connect_timeout(PATIENCE)
            .request_timeout(PATIENCE)
            .missing_topic_timeout(PATIENCE)
            .delivery_timeout(2 * PATIENCE)
            .transaction_timeout(3 * PATIENCE)
    }

    /// The addresses of a listener given to [`ClusterBuilder::listener`].
    pub fn address(&self, listener: &str) -> String {
        output(command(&self.dir, "address").arg(listener))
    }

    /// Apache's clients, of the cluster's own version or else of 3.9.
    pub fn java(&self) -> &Java {
        &self.java
    }

    /// Another way into the cluster, on which a test can watch and disturb requests.
    pub fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    /// Creates a topic with a unique name, and waits until its leaders serve it.
    pub fn topic(&self, prefix: &str, partitions: u32) -> String {
        let name = unique(prefix);
        self.java.create_topic(&name, partitions, &[]);
        name
    }

    pub fn kill(&self, broker: i32) {
        self.control("kill", broker);
    }

    /// Shuts the broker down in good order if it runs, and waits until it serves again.
    pub fn restart(&self, broker: i32) {
        self.control("restart", broker);
    }

    pub fn pause(&self, broker: i32) {
        self.control("pause", broker);
    }

    pub fn resume(&self, broker: i32) {
        self.control("resume", broker);
    }

    fn control(&self, action: &str, broker: i32) {
        output(command(&self.dir, action).arg(broker.to_string()));
    }

    fn print_logs(&self) {
        let logs = (0..).map_while(|n| fs::read_to_string(self.dir.join(format!("{n}/log"))).ok());
        for (broker, log) in logs.enumerate() {
            let lines: Vec<_> = log.lines().filter(|line| !line.starts_with('\t')).collect();
            let last = &lines[lines.len().saturating_sub(20)..];
            eprintln!("The log of broker {broker} ends with:\n{}", last.join("\n"));
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            self.print_logs();
        }
        self.java.close();
        // If this fails, the script's watchdog still stops the cluster when the process ends.
        let _ = command(&self.dir, "stop").output();
    }
}

/// The options of `scripts/kafka start`.
#[must_use]
pub struct ClusterBuilder {
    version: Version,
    brokers: usize,
    options: Vec<String>,
}

impl ClusterBuilder {
    pub fn version(self, version: Version) -> Self {
        Self { version, ..self }
    }

    pub fn three_brokers(self) -> Self {
        Self { brokers: 3, ..self }
    }

    pub fn transaction_version(self, level: u8) -> Self {
        self.options(["--transaction-version", &level.to_string()])
    }

    /// One more listener, such as `("SECURE", "SASL_SSL")`. See [`Cluster::address`].
    pub fn listener(self, name: &str, protocol: &str) -> Self {
        self.options(["--listener", &format!("{name}:{protocol}")])
    }

    pub fn property(self, key: &str, value: &str) -> Self {
        self.options(["--property", &format!("{key}={value}")])
    }

    /// An argument for `kafka-storage format`, such as `--add-scram` and then its value.
    pub fn format_arg(self, argument: &str) -> Self {
        self.options(["--format-arg", argument])
    }

    pub fn jvm_arg(self, argument: &str) -> Self {
        self.options(["--jvm-arg", argument])
    }

    /// Replaces a dead broker in seconds; but a stalled machine then moves leaders too.
    pub fn quick_failover(self) -> Self {
        self.options(["--quick-failover"])
    }

    /// For benchmarks.
    pub fn full_jit(self) -> Self {
        self.options(["--full-jit"])
    }

    /// Lets the brokers load the plug-ins in `tests/java`. Set the version first.
    pub fn with_test_classes(self) -> Self {
        let classes = compile(&self.version.classpath());
        self.options(["--plugins", classes.to_str().unwrap()])
    }

    fn options<const N: usize>(mut self, options: [&str; N]) -> Self {
        self.options.extend(options.map(String::from));
        self
    }

    pub fn start(self) -> Cluster {
        let owner = process::id().to_string();
        let dir = env::temp_dir().join(unique(&format!("kring-kafka-{owner}")));
        let mut proxy = Proxy::bind(self.brokers);
        let bootstrap = output(
            command(&dir, "start")
                .args(["--version", self.version.name(), "--brokers", &self.brokers.to_string()])
                .args(["--port", "free", "--owner", &owner])
                .args(["--listener", &format!("PROXIED:PLAINTEXT:{}", proxy.ports())])
                .args(self.options),
        );
        proxy.forward_to(&output(command(&dir, "address").arg("PROXIED")));
        Cluster { java: Java::new(self.version.of_clients(), &bootstrap), dir, bootstrap, proxy }
    }
}

fn command(dir: &Path, action: &str) -> Command {
    let mut command = script();
    command.arg(action).arg("--dir").arg(dir);
    command
}
