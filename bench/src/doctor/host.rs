//! What this host offers a producer.

use kring::Config;
use kring_engine::io::probe_uring;

use super::findings::Findings;
use crate::exit::Failure;

pub fn check(findings: &mut Findings, config: &Config) -> Result<(), Failure> {
    let needs_ring = config.effective().iter().any(|(key, io)| key == "kring.io" && io == "uring");
    match probe_uring() {
        Ok(()) => findings.ok("io_uring", "available")?,
        Err(error) if needs_ring => findings.fail("io_uring", error)?,
        Err(error) => {
            findings.warn("io_uring", format_args!("{error}. Until then, epoll is used"))?
        }
    }
    if has_crc_instruction() {
        findings.ok("CRC32C", "in hardware")
    } else {
        let text = "in software, which costs CPU: give a virtual machine its host's CPU features";
        findings.warn("CRC32C", text)
    }
}

fn has_crc_instruction() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::is_x86_feature_detected!("sse4.2");
    #[cfg(target_arch = "aarch64")]
    return std::arch::is_aarch64_feature_detected!("crc");
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    false
}
