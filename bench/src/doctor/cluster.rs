//! Whether each broker can be reached and logged in to, and what it speaks.

use std::thread;
use std::time::Instant;

use kring::Error;
use kring_engine::protocol::{ApiKey, ProduceWriter, Versions};
use kring_engine::{Address, Settings};

use super::findings::Findings;
use super::versions;
use crate::admin::Admin;
use crate::admin::BlockingConnection;
use crate::exit::{Exit, Failure};
use crate::units::show_micros;

/// How many brokers are tried at once.
const MAX_CONCURRENT: usize = 32;

/// Tells whether the cluster is healthy enough to try a producer on.
pub fn check(findings: &mut Findings, settings: &Settings) -> Result<bool, Failure> {
    let Some(reachable) = bootstrap(findings, settings)? else { return Ok(false) };
    security(findings, settings)?;
    let mut admin = Admin::new(Settings { bootstrap: vec![reachable], ..settings.clone() });
    match admin.describe_once(&[]) {
        Ok(metadata) => brokers(findings, settings, &metadata.brokers)?,
        Err(error) => findings.fail("metadata", error)?,
    }
    Ok(findings.exit == Exit::Success)
}

/// Gives an address that works. One is enough for a producer, so the others only get warnings.
fn bootstrap(findings: &mut Findings, settings: &Settings) -> Result<Option<Address>, Failure> {
    let attempts = connect_all(settings, &settings.bootstrap);
    let reachable =
        attempts.iter().position(Result::is_ok).map(|it| settings.bootstrap[it].clone());
    for attempt in attempts {
        match attempt {
            Ok(attempt) => findings.ok("bootstrap", attempt.text)?,
            Err(error) if reachable.is_some() => findings.warn("bootstrap", error)?,
            Err(error) => findings.fail("bootstrap", error)?,
        }
    }
    Ok(reachable)
}

fn security(findings: &Findings, settings: &Settings) -> Result<(), Failure> {
    match settings.security.tls {
        Some(_) => findings.ok("TLS", "the handshake works")?,
        None => findings.skip("TLS", "not configured")?,
    }
    match &settings.security.sasl {
        Some(sasl) => findings.ok("login", sasl.mechanism()),
        None => findings.skip("login", "SASL is not configured"),
    }
}

fn brokers(
    findings: &mut Findings,
    settings: &Settings,
    brokers: &[(i32, Address)],
) -> Result<(), Failure> {
    let addresses = Vec::from_iter(brokers.iter().map(|broker| broker.1.clone()));
    let mut answers = Vec::new();
    for ((id, address), attempt) in brokers.iter().zip(connect_all(settings, &addresses)) {
        let subject = format!("broker {id}");
        let Connected { text, versions } = match attempt {
            Ok(attempt) => attempt,
            Err(error) => {
                findings.fail(&subject, error)?;
                findings.advise(&format!("{address} comes from its advertised.listeners."))?;
                continue;
            }
        };
        match versions.pick(ApiKey::Produce, ProduceWriter::VERSIONS) {
            Ok(version) => findings.ok(&subject, format_args!("{text}, Produce v{version}"))?,
            Err(error) => findings.fail(&subject, error)?,
        }
        answers.push(versions);
    }
    let newest = answers.iter().max_by_key(|versions| versions.features_epoch);
    newest.map_or(Ok(()), |versions| versions::check(findings, versions))
}

struct Connected {
    text: String,
    versions: Versions,
}

fn connect_all(settings: &Settings, addresses: &[Address]) -> Vec<Result<Connected, Error>> {
    let attempt = |address: &Address| {
        let start = Instant::now();
        let connection = BlockingConnection::connect(settings, address)?;
        let time = show_micros(start.elapsed().as_micros() as f64);
        let text = format!("{address}, ready in {time}");
        Ok(Connected { text, versions: connection.versions().clone() })
    };
    let together = |batch: &[Address]| {
        thread::scope(|scope| {
            let attempts = Vec::from_iter(batch.iter().map(|it| scope.spawn(move || attempt(it))));
            Vec::from_iter(
                attempts.into_iter().map(|it| it.join().expect("connecting does not panic")),
            )
        })
    };
    addresses.chunks(MAX_CONCURRENT).flat_map(together).collect()
}
