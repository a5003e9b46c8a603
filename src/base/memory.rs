//! How much memory this process may still take, so that work which cannot fit is refused.

use std::fmt::Display;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::error::{Error, Result};

/// A need this small is granted without asking the system.
const SMALL: f64 = 16e6;
/// Left over for stacks, buffers and the report.
const RESERVE: f64 = 200e6;
/// The allocator maps this much for each thread, which only a limit on addresses notices.
const ADDRESSES_PER_THREAD: f64 = 70e6;

/// The bytes that can still be allocated, if `new_threads` more threads are started.
///
/// Other programs are not counted, so the answer does not change from one moment to the next.
pub fn room(new_threads: usize) -> f64 {
    let Ok(mut system) = System::new() else { return f64::INFINITY };
    system.refresh_memory();
    let mut total = system.total_memory();
    if let Some(container) = system.cgroup_limits() {
        total = total.min(container.total_memory);
    }
    if total == 0 {
        return f64::INFINITY;
    }
    let (resident, mapped) = own_use(&mut system).unwrap_or_default();
    let in_memory = (total + system.total_swap()) as f64 - resident;
    let in_addresses = address_limit() - mapped - ADDRESSES_PER_THREAD * new_threads as f64;
    (in_memory.min(in_addresses) - RESERVE).max(0.0)
}

/// Refuses to go on unless `bytes` more can be allocated. `what` names what needs them.
pub fn require(what: impl Display, bytes: f64) -> Result<()> {
    if bytes < SMALL {
        return Ok(());
    }
    let room = room(0);
    if bytes > room {
        return Err(Error::Memory { what: what.to_string(), needed: bytes, room });
    }
    Ok(())
}

/// The bytes that this process has in memory, and the bytes of addresses that it has mapped.
fn own_use(system: &mut System) -> Option<(f64, f64)> {
    let id = sysinfo::get_current_pid().ok()?;
    let memory_only = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, memory_only);
    let process = system.process(id)?;
    Some((process.memory() as f64, process.virtual_memory() as f64))
}

/// What `ulimit -v` has set.
#[cfg(target_os = "linux")]
fn address_limit() -> f64 {
    let limit = rustix::process::getrlimit(rustix::process::Resource::As);
    limit.current.map_or(f64::INFINITY, |bytes| bytes as f64)
}

#[cfg(not(target_os = "linux"))]
fn address_limit() -> f64 {
    f64::INFINITY
}
