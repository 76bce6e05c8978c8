//! No client at all: one thread and one blocking socket, and only the work that the protocol asks
//! of an idempotent producer. What a real client takes beyond this is its own overhead.

mod batch;
mod broker;
mod encoder;
mod wire;

use harness::{Arguments, Latencies, Load, Mode, Result, Tally, Window, measure};

use encoder::Encoder;

fn main() -> Result<()> {
    let load = &Load::parse(Arguments::from_env())?;
    let fill = match load.mode {
        Mode::Flat => flat,
        Mode::Single => single,
        _ => return Err("the only modes are flat and single".into()),
    };
    if load.compression != "none" || load.ca.is_some() {
        return Err("there is no compression and no TLS".into());
    }
    let mut encoder = Encoder::connect(load)?;
    let settings = format!("Produce v7, acks=all, idempotent, batches of {} bytes", load.batch);
    measure(load, &settings, |window| fill(load, &mut encoder, window))
}

fn flat(load: &Load, encoder: &mut Encoder, window: Window) -> Result<Tally> {
    let mut records = 0;
    for index in window.flat() {
        encoder.append(load.key(index), load.value(index))?;
        records += 1;
    }
    encoder.flush()?;
    Ok(Tally::counted(records))
}

fn single(load: &Load, encoder: &mut Encoder, window: Window) -> Result<Tally> {
    let mut latencies = Latencies::default();
    for index in window.timed(&mut latencies) {
        encoder.append(load.key(index), load.value(index))?;
        encoder.flush()?;
    }
    Ok(Tally::timed(latencies, 1))
}
