//! Logs in with OAUTHBEARER, from a token provider that runs on tokio.
//!
//! `cargo run -p kring --example oauth` uses the mock cluster. For a real one, over TLS, add
//! `-- HOST:PORT TOKEN_FILE [CA_FILE]`. It writes one record to the topic `logins`.

use std::time::{Duration, SystemTime};
use std::{env, fs};

use kring::{Config, KeyStore, Producer, Record, Sasl, Tls, Token};
use kring_mock::Cluster;
use tokio::runtime::Handle;

type Failure = Box<dyn std::error::Error + Send + Sync>;

const MOCK_TOKEN: &str = "open-sesame";

#[tokio::main]
async fn main() -> Result<(), Failure> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match &arguments[..] {
        [] => {
            let users = kring_mock::Sasl::new().token("alice", MOCK_TOKEN);
            let mock = Cluster::builder().sasl(users).start()?;
            eprintln!("No address was given, so this runs on a mock cluster.");
            produce(Config::new(mock.bootstrap_servers()), None).await
        }
        [address, token_file, ca_files @ ..] => {
            let tls = ca_files.iter().map(KeyStore::path).fold(Tls::new(), Tls::trust);
            produce(Config::new(address).tls(tls), Some(token_file.clone())).await
        }
        [_] => Err("usage: oauth [HOST:PORT TOKEN_FILE [CA_FILE]]".into()),
    }
}

async fn produce(config: Config, token_file: Option<String>) -> Result<(), Failure> {
    // kring polls the provider outside any runtime, so it hands its work to ours.
    let runtime = Handle::current();
    let sasl = Sasl::oauth(move || {
        let call = runtime.spawn(fetch_token(token_file.clone()));
        async { call.await? }
    });

    let producer = Producer::connect(config.sasl(sasl)).await?;
    let logins = producer.topic("logins")?;
    let delivery = producer.send(Record::to(&logins).value(b"hello")).await?.await?;
    println!("Logged in, and wrote {delivery:?}");
    Ok(producer.close(Duration::from_secs(60)).await?)
}

/// Your own would ask an identity server, and take the expiry from its answer.
async fn fetch_token(file: Option<String>) -> Result<Token, Failure> {
    let value = match file {
        Some(file) => tokio::task::spawn_blocking(|| fs::read_to_string(file)).await??,
        None => MOCK_TOKEN.to_owned(),
    };
    let expiry = SystemTime::now() + Duration::from_secs(300);
    Ok(Token::new(value, expiry).extension("application", "oauth-example"))
}
