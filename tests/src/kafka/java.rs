//! Apache's admin client, consumer and producer, driven from Rust.

use serde_json::{Value, from_value, json};

use super::oracle::Oracle;
use super::support::{eventually, unique};
use super::version::Version;

/// Apache's clients of one version, pointed at a cluster, be it real or a mock.
pub struct Java {
    version: Version,
    bootstrap: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    Committed,
    Uncommitted,
}

/// A record as the Java consumer sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub partition: u32,
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Stored {
    /// The value, which must be text.
    pub fn text(&self) -> &str {
        str::from_utf8(self.value.as_deref().expect("a value")).expect("text")
    }

    fn from_row(row: Value) -> Self {
        let (partition, offset, timestamp, key, value, headers): (_, _, _, _, _, Vec<(_, _)>) =
            from_value(row).unwrap();
        let headers = headers.into_iter().map(|(name, value)| (name, from_latin1(value))).collect();
        let (key, value) = (from_latin1(key), from_latin1(value));
        Self { partition, offset, timestamp, key, value, headers }
    }
}

/// A transactional id as its coordinator sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TransactionState {
    /// Such as `Ongoing` or `CompleteAbort`.
    pub state: String,
    pub producer_id: i64,
    pub epoch: i16,
    pub coordinator: i32,
}

/// A consumer's place in its group.
#[derive(Clone, Debug)]
pub struct Member {
    pub group: String,
    pub generation: i32,
    pub id: String,
}

impl Java {
    pub fn new(version: Version, bootstrap: &str) -> Self {
        Self { version, bootstrap: bootstrap.to_owned() }
    }

    /// Returns once every partition's leader serves it.
    pub fn create_topic(&self, topic: &str, partitions: u32, config: &[(&str, &str)]) {
        let arguments = json!({"topic": topic, "partitions": partitions, "config": config});
        self.must("admin.create_topic", arguments);
    }

    pub fn grow_topic(&self, topic: &str, partitions: u32) {
        self.must("admin.grow_topic", json!({"topic": topic, "partitions": partitions}));
    }

    /// Returns once the topic is no longer listed.
    pub fn delete_topic(&self, topic: &str) {
        self.must("admin.delete_topic", json!({"topic": topic}));
    }

    pub fn topics(&self) -> Vec<String> {
        from_value(self.must("admin.topics", json!({}))).unwrap()
    }

    /// The producers that the partition's leader remembers.
    pub fn producer_ids(&self, topic: &str, partition: u32) -> Vec<i64> {
        let arguments = json!({"topic": topic, "partition": partition});
        from_value(self.must("admin.producer_ids", arguments)).unwrap()
    }

    /// Waits until every replica of every topic is in sync.
    pub fn await_in_sync(&self) {
        self.must("admin.await_in_sync", json!({}));
    }

    pub fn set_transaction_version(&self, level: u8) {
        self.must("admin.set_transaction_version", json!({"level": level}));
    }

    pub fn transaction(&self, id: &str) -> TransactionState {
        let (state, producer_id, epoch, coordinator) =
            from_value(self.must("admin.transaction", json!({"id": id}))).unwrap();
        TransactionState { state, producer_id, epoch, coordinator }
    }

    /// Waits until the id has no transaction that is open, or whose markers are being written.
    pub fn ended_transaction(&self, id: &str) -> TransactionState {
        eventually(&format!("the transaction of {id} to end"), || {
            let found = self.transaction(id);
            (found.state == "Empty" || found.state.starts_with("Complete")).then_some(found)
        })
    }

    /// The whole topic, by partition and offset, once no transaction is open in it.
    pub fn read(&self, topic: &str, isolation: Isolation) -> Vec<Stored> {
        self.collect(topic, isolation, true)
    }

    /// What can be read while a transaction is meant to be open. It does not wait for the markers
    /// of earlier transactions, so [`read`](Self::read) those first.
    pub fn read_while_open(&self, topic: &str, isolation: Isolation) -> Vec<Stored> {
        self.collect(topic, isolation, false)
    }

    /// Like [`read`](Self::read), for topics too large to hold. Partitions come interleaved.
    pub fn read_each(&self, topic: &str, isolation: Isolation, visit: impl FnMut(Stored)) {
        self.stream(topic, isolation, true, visit);
    }

    fn collect(&self, topic: &str, isolation: Isolation, settled: bool) -> Vec<Stored> {
        let mut records = Vec::new();
        self.stream(topic, isolation, settled, |record| records.push(record));
        records.sort_by_key(|record| (record.partition, record.offset));
        records
    }

    fn stream(&self, topic: &str, level: Isolation, settled: bool, mut visit: impl FnMut(Stored)) {
        let committed = level == Isolation::Committed;
        let arguments = json!({"topic": topic, "committed": committed, "settled": settled});
        self.call_with_rows("consumer.read", arguments, |row| visit(Stored::from_row(row)))
            .unwrap_or_else(|exception| panic!("reading {topic}: {exception}"));
    }

    /// The group's offset for each partition, once no transaction has one pending.
    pub fn committed_offsets(&self, group: &str, topic: &str) -> Vec<Option<i64>> {
        let arguments = json!({"group": group, "topic": topic});
        from_value(self.must("consumer.committed", arguments)).unwrap()
    }

    /// Makes a consumer the group's only member. Called again, it starts a new generation.
    pub fn join(&self, group: &str, topic: &str) -> Member {
        let joined = self.must("consumer.join", json!({"group": group, "topic": topic}));
        let (generation, id) = from_value(joined).unwrap();
        Member { group: group.to_owned(), generation, id }
    }

    pub fn leave(&self, group: &str) {
        self.must("consumer.leave", json!({"group": group}));
    }

    /// With a `transactional.id`, the producer has initialised its transactions.
    pub fn producer(&self, properties: &[(&str, &str)]) -> Result<JavaProducer<'_>, String> {
        let producer = JavaProducer { java: self, handle: unique("producer") };
        producer.call("open", json!({"properties": properties}))?;
        Ok(producer)
    }

    /// Any call that `tests/java` knows. An error is the exception, with its causes.
    pub fn call(&self, name: &str, arguments: Value) -> Result<Value, String> {
        self.call_with_rows(name, arguments, |row| panic!("{name} gave a row: {row}"))
    }

    /// Stops the admin client from calling on a cluster that is about to go.
    pub(super) fn close(&self) {
        let _ = self.call("admin.close", json!({}));
    }

    #[track_caller]
    fn must(&self, name: &str, arguments: Value) -> Value {
        self.call(name, arguments).unwrap_or_else(|exception| panic!("{name}: {exception}"))
    }

    fn call_with_rows(
        &self,
        name: &str,
        mut arguments: Value,
        on_row: impl FnMut(Value),
    ) -> Result<Value, String> {
        arguments["call"] = name.into();
        arguments["bootstrap"] = self.bootstrap.as_str().into();
        Oracle::of(self.version).call(&arguments, on_row)
    }
}

/// A record for the Java producer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outgoing<'a> {
    pub partition: Option<u32>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

/// Apache's producer. Errors are its exceptions. Dropping it aborts nothing, as in a crash.
pub struct JavaProducer<'a> {
    java: &'a Java,
    handle: String,
}

impl JavaProducer<'_> {
    pub fn begin(&self) -> Result<(), String> {
        self.call("begin", json!({})).map(drop)
    }

    /// Waits for the records' partitions and offsets.
    pub fn send(&self, topic: &str, records: &[Outgoing]) -> Result<Vec<(u32, i64)>, String> {
        let encode = |r: &Outgoing| json!([r.partition, to_latin1(r.key), to_latin1(r.value)]);
        let records: Vec<_> = records.iter().map(encode).collect();
        let places = self.call("send", json!({"topic": topic, "records": records}))?;
        Ok(from_value(places).unwrap())
    }

    pub fn send_offsets(&self, positions: &[(&str, u32, i64)], of: &Member) -> Result<(), String> {
        let arguments = json!({
            "positions": positions, "group": of.group, "generation": of.generation, "member": of.id,
        });
        self.call("send_offsets", arguments).map(drop)
    }

    pub fn commit(&self) -> Result<(), String> {
        self.call("commit", json!({})).map(drop)
    }

    pub fn abort(&self) -> Result<(), String> {
        self.call("abort", json!({})).map(drop)
    }

    fn call(&self, name: &str, mut arguments: Value) -> Result<Value, String> {
        arguments["handle"] = self.handle.as_str().into();
        self.java.call(&format!("producer.{name}"), arguments)
    }
}

impl Drop for JavaProducer<'_> {
    fn drop(&mut self) {
        let _ = self.call("close", json!({}));
    }
}

fn to_latin1(bytes: Option<&[u8]>) -> Option<String> {
    bytes.map(|bytes| bytes.iter().copied().map(char::from).collect())
}

fn from_latin1(text: Option<String>) -> Option<Vec<u8>> {
    text.map(|text| text.chars().map(|c| u8::try_from(c).unwrap()).collect())
}
