//! The token that a login would send, with no broker.

use kring::{Config, Error};
use kring_engine::security::{Exchange, Step};

/// Gives the token, and then each extension as `name=value`.
pub fn token_of(config: &Config) -> Result<Vec<String>, Error> {
    let settings = kring::internal::settings(config)?;
    let sasl = settings.security.sasl.as_ref().expect("a login");
    let (mut exchange, Step::Run(job)) = Exchange::start(sasl, &settings.bootstrap[0]) else {
        panic!("it asks no provider");
    };
    let Step::Send(message) = exchange.on_job(job())? else { panic!("it sends nothing") };
    let message = String::from_utf8(message).unwrap();
    let fields = message.strip_prefix("n,,\x01auth=Bearer ").unwrap().trim_end_matches('\x01');
    Ok(fields.split('\x01').map(String::from).collect())
}
