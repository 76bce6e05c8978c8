//! Stops a build for another system here, before the compiler buries the reason in errors.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system != "linux") {
        println!("cargo::error=kring runs on Linux only: it is built on io_uring and epoll");
    }
}
