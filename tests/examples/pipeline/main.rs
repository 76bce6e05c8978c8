//! Copies the topic `input` to `output` in capitals, exactly once, however many instances run and
//! however they die. To build on it, copy this file, `capitals.rs`, `pipeline.rs` and `input.rs`.
//!
//! `cargo run -p kring-tests --features rdkafka --example pipeline [ADDRESS INSTANCE]`

mod capitals;
mod demo;
mod input;
mod pipeline;

use rdkafka::consumer::Consumer;

use capitals::{INPUT, capitalise_batch, connect};
use pipeline::Error;

fn main() -> Result<(), Error> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => demo::run(),
        [address, instance] => {
            let pipeline = connect(address, instance)?;
            pipeline.input.consumer.subscribe(&[INPUT])?;
            loop {
                capitalise_batch(&pipeline)?;
            }
        }
        _ => Err("give no arguments, or a broker's address and a name for this instance".into()),
    }
}
