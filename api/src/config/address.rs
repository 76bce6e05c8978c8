//! The list of bootstrap brokers.

use std::net::Ipv6Addr;

use kring_engine::Address;
use kring_engine::security::{Security, holds_secret};

use super::problem::invalid;
use super::security::PROTOCOLS;
use super::values;
use crate::Error;

const DEFAULT_PORT: u16 = 9092;
const MAX_HOST_LENGTH: usize = 253;

/// One entry of the list, with the listener name that stood before `://`.
pub(super) struct BootstrapEntry<'a> {
    scheme: Option<&'a str>,
    pub address: Address,
}

impl BootstrapEntry<'_> {
    /// An address whose prefix asks for TLS or SASL must not be used without it.
    pub fn check_scheme(&self, security: &Security) -> Result<(), Error> {
        let Self { scheme, address } = self;
        let scheme = scheme.unwrap_or_default();
        let (tls, sasl) = values::one_of(scheme, PROTOCOLS).unwrap_or_default();
        if tls && security.tls.is_none() || sasl && security.sasl.is_none() {
            return Err(invalid(format!(
                "bootstrap address {scheme}://{address} asks for security that is not \
                 configured; set security.protocol={scheme}, or drop the prefix"
            )));
        }
        Ok(())
    }
}

/// A URL's login, or a line that ran on into the next, may hold a password.
pub(super) fn is_quotable(list: &str) -> bool {
    !list.contains(['@', '=']) && !holds_secret(list)
}

pub(super) fn parse_list(list: &str) -> Result<Vec<BootstrapEntry<'_>>, Error> {
    let entries = list.split(|c: char| c == ',' || c.is_whitespace()).filter(|e| !e.is_empty());
    let brokers = (1..).zip(entries).map(|(position, entry)| {
        parse(entry).map_err(|problem| {
            let quotable = is_quotable(list) && entry.len() <= 2 * MAX_HOST_LENGTH;
            let entry = if quotable { format!("{entry:?}") } else { position.to_string() };
            invalid(format!("bootstrap address {entry} {problem}; write host:port or [IPv6]:port"))
        })
    });
    let brokers = brokers.collect::<Result<Vec<_>, _>>()?;
    if brokers.is_empty() {
        return Err(invalid("bootstrap names no broker; set bootstrap.servers to host:port"));
    }
    Ok(brokers)
}

/// Java drops any scheme, and takes an IPv6 address with no brackets. Unless `drops_security`, a
/// scheme that asks for TLS or SASL stays, to be checked.
pub(super) fn as_java_reads(list: &str, drops_security: bool) -> Option<String> {
    let read = |entry: &str| {
        let is_dropped = |scheme: &str| {
            let asks = values::one_of(scheme, PROTOCOLS).is_ok_and(|(tls, sasl)| tls || sasl);
            drops_security || !asks
        };
        let entry =
            entry.split_once("://").filter(|(it, _)| is_dropped(it)).map_or(entry, |it| it.1);
        match entry.rsplit_once(':') {
            Some((host, port)) if is_ipv6(host) => format!("[{host}]:{port}"),
            _ => entry.into(),
        }
    };
    let entries = Vec::from_iter(list.split(',').map(str::trim));
    let read = Vec::from_iter(entries.iter().copied().map(read));
    (read != entries && is_quotable(list) && list.len() <= 4096).then(|| read.join(","))
}

fn parse(entry: &str) -> Result<BootstrapEntry<'_>, &'static str> {
    if entry.contains('@') {
        return Err("holds a login, which belongs in the SASL settings");
    }
    let (scheme, rest) = match entry.split_once("://") {
        Some((scheme, rest)) => (Some(scheme), rest.trim_end_matches('/')),
        None => (None, entry),
    };
    if let Some(scheme) = scheme {
        if ["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web)) {
            return Err("is a web address, and Kafka does not speak HTTP");
        }
        if !is_name(scheme) {
            return Err("has no valid listener name before ://");
        }
    }
    let (host, port) = split_port(rest)?;
    let port = match port.map(str::parse) {
        None => DEFAULT_PORT,
        Some(Ok(port @ 1..)) => port,
        Some(_) => return Err("has a port that is not a number from 1 to 65535"),
    };
    Ok(BootstrapEntry { scheme, address: Address { host: host.into(), port } })
}

fn split_port(text: &str) -> Result<(&str, Option<&str>), &'static str> {
    if let Some(bracketed) = text.strip_prefix('[') {
        let (host, rest) = bracketed.split_once(']').ok_or("lacks its closing bracket")?;
        return match rest.strip_prefix(':') {
            _ if !is_ipv6(host) => Err("has no IPv6 address in its brackets"),
            None if !rest.is_empty() => Err("has no colon after its brackets"),
            port => Ok((host, port)),
        };
    }
    // `::1:9092` is itself an IPv6 address, so there is no telling whether it has a port.
    if text.matches(':').count() > 1 {
        return Err("has several colons and no brackets");
    }
    let (host, port) = text.split_once(':').map_or((text, None), |(host, port)| (host, Some(port)));
    if port.is_none() && host.parse::<u16>().is_ok() {
        return Err("is a port with no host");
    }
    if is_name(host) { Ok((host, port)) } else { Err("has no valid host name") }
}

fn is_ipv6(host: &str) -> bool {
    let (ip, zone) = host.split_once('%').map_or((host, None), |(ip, zone)| (ip, Some(zone)));
    ip.parse::<Ipv6Addr>().is_ok() && zone.is_none_or(is_name)
}

fn is_name(text: &str) -> bool {
    (1..=MAX_HOST_LENGTH).contains(&text.len())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b))
}
