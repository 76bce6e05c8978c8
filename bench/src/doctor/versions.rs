//! What a server's request versions rule out.

use kring_engine::protocol::{
    ApiKey, InitProducerId, Metadata, ProduceWriter, TxnOffsetCommit, Versions,
};

use super::findings::Findings;
use crate::admin::{CREATE_TOPICS, FETCH};
use crate::exit::Failure;

/// A request, the version that a feature needs of it, and what is lost without that.
type Limit = (ApiKey, i16, &'static str);

const OF_WRITING: &[Limit] = &[
    (ApiKey::InitProducerId, 0, "no idempotence: a producer needs enable.idempotence=false"),
    (
        ApiKey::Produce,
        ProduceWriter::RECORD_ERRORS_FROM,
        "a refusal names no record, so its batch is halved to find it",
    ),
    (
        ApiKey::Metadata,
        Metadata::TOPIC_IDS_FROM,
        "no topic ids: a topic that is deleted and made again may go unnoticed",
    ),
    (
        ApiKey::DescribeProducers,
        0,
        "a batch dated a day back is not sent again once it is in doubt",
    ),
];

const OF_TRANSACTIONS: &[Limit] = &[
    (
        ApiKey::InitProducerId,
        InitProducerId::BUMPS_FROM,
        "no epoch bump: a failed batch or a lost commit finishes a transactional producer",
    ),
    (
        ApiKey::TxnOffsetCommit,
        TxnOffsetCommit::MEMBERS_FROM,
        "group members are not fenced, so offsets that name one are refused",
    ),
    (ApiKey::DescribeTransactions, 0, "check() cannot tell who has a transactional id"),
];

pub fn check(findings: &Findings, versions: &Versions) -> Result<(), Failure> {
    list(findings, versions, OF_WRITING)?;
    for (request, loss) in
        [(CREATE_TOPICS, "topics must exist"), (FETCH, "no --verify, and no consumers")]
    {
        if request.pick(versions).is_none() {
            findings.warn("versions", format_args!("{loss} (no usable {})", request.name))?;
        }
    }
    if !versions.reaches(ApiKey::EndTxn, 0) {
        return findings.warn("transactions", "not offered: use a producer without them");
    }
    let is_v2 = versions.speaks_v2() && versions.transaction_level >= 2;
    let protocol = if is_v2 { "V2" } else { "V1" };
    findings.ok("transactions", format_args!("the cluster has protocol {protocol}"))?;
    list(findings, versions, OF_TRANSACTIONS)
}

fn list(findings: &Findings, versions: &Versions, limits: &[Limit]) -> Result<(), Failure> {
    let mut lacking = limits.iter().filter(|(key, version, _)| !versions.reaches(*key, *version));
    lacking.try_for_each(|(key, version, loss)| {
        findings.warn("versions", format_args!("{loss} (no {key:?} v{version})"))
    })
}
