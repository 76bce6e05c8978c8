//! The syntax of `--fault` and `--limit-versions`.

use std::ops::RangeInclusive;

use kring_mock::{Api, Effect, Fault};

use super::parse::{number, split};
use crate::units;

pub const HELP: &str = "\
A fault is REQUEST:EFFECT[,OPTION...], as in produce:error=6,times=3,broker=1.
  Effects: error=CODE, run-then-error=CODE, close, drop-reply, hold-reply=TIME, hold-request=TIME,
           run-after-close=TIME, throttle=TIME, lose-batch, repeat-batch, reorder-batch
  Options: times=N (default 1), always, skip=N, broker=ID, topic=NAME, partition=N";

/// A fault, and the broker that it names, which must exist.
pub fn fault(text: &str) -> Result<(Fault, Option<i32>), String> {
    let (request, rest) = split(text, ':', "REQUEST:EFFECT")?;
    let mut words = rest.split(',').map(|word| word.split_once('=').unwrap_or((word, "")));
    let (name, value) = words.next().unwrap_or_default();
    let mut fault = effect(api(request)?, name, value).map_err(|why| format!("{name}: {why}"))?;
    let mut broker = None;
    for (name, value) in words {
        let about = |why| format!("{name}: {why}");
        fault = match name {
            "times" => fault.times(units::count(value).map_err(about)?),
            "always" if value.is_empty() => fault.always(),
            "skip" => fault.skip(number(value).map_err(about)?),
            "broker" => fault.broker(*broker.insert(number(value).map_err(about)?)),
            "topic" if !value.is_empty() => fault.topic(value),
            "partition" => fault.partition(number(value).map_err(about)?),
            _ => return Err(format!("{name}: not an option; --help lists them")),
        };
    }
    Ok((fault, broker))
}

fn effect(api: Api, name: &str, value: &str) -> Result<Fault, String> {
    let plain = |effect| Fault::new(api, effect);
    let time = || units::positive_duration(value);
    Ok(match (name, value) {
        ("error", _) => plain(Effect::Error(number(value)?)),
        ("run-then-error", _) => plain(Effect::RunThenError(number(value)?)),
        ("close", "") => plain(Effect::Close),
        ("drop-reply", "") => plain(Effect::DropReply),
        ("hold-reply", _) => plain(Effect::HoldReply).release_after(time()?),
        ("hold-request", _) => plain(Effect::HoldRequest).release_after(time()?),
        ("run-after-close", _) => plain(Effect::RunAfterClose).release_after(time()?),
        ("throttle", _) => plain(Effect::Throttle(time()?)),
        ("lose-batch", "") if api == Api::Produce => plain(Effect::LoseBatch),
        ("repeat-batch", "") if api == Api::Produce => plain(Effect::RepeatBatch),
        ("reorder-batch", "") if api == Api::Produce => plain(Effect::ReorderBatch),
        _ => return Err(format!("not an effect on {api:?}; --help lists them")),
    })
}

pub fn versions(text: &str) -> Result<(Api, RangeInclusive<i16>), String> {
    let (request, range) = split(text, ':', "REQUEST:MIN-MAX")?;
    let (min, max) = split(range, '-', "REQUEST:MIN-MAX")?;
    Ok((api(request)?, number(min)?..=number(max)?))
}

/// Kafka's name for a request, in any case, with or without hyphens.
fn api(text: &str) -> Result<Api, String> {
    let names: Vec<_> = Api::ALL.iter().map(|api| format!("{api:?}")).collect();
    let wanted = text.replace(['-', '_'], "");
    let found = names.iter().position(|name| name.eq_ignore_ascii_case(&wanted));
    found
        .map(|index| Api::ALL[index])
        .ok_or_else(|| format!("the requests are {}", names.join(", ")))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_fault_reads_as_the_calls_that_build_it() {
        let held = Fault::new(Api::EndTxn, Effect::HoldReply).release_after(Duration::from_secs(2));
        let failed = Fault::new(Api::Produce, Effect::RunThenError(-1)).times(3).skip(2);
        for (text, expected) in [
            ("end-txn:hold-reply=2s,always,broker=1", (held.always().broker(1), Some(1))),
            (
                "Produce:run-then-error=-1,times=3,skip=2,topic=a,partition=4",
                (failed.topic("a").partition(4), None),
            ),
        ] {
            assert_eq!(format!("{:?}", fault(text).unwrap()), format!("{expected:?}"));
        }
    }

    #[test]
    fn a_bad_fault_names_the_bad_part() {
        for (text, part) in [
            ("produce", "expected REQUEST:EFFECT"),
            ("prodce:close", "the requests are Produce"),
            ("produce:error", "error: "),
            ("produce:throttle=5", "throttle: no unit"),
            ("metadata:lose-batch", "lose-batch: not an effect on Metadata"),
            ("produce:close,times=0", "times: must be above zero"),
            ("produce:close,often", "often: not an option"),
        ] {
            assert!(fault(text).unwrap_err().starts_with(part), "{text}");
        }
    }
}
