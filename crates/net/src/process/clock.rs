//! Moves a child's clock, with no change to its binary.
//!
//! Go reads the time from the vDSO. The child's own copy of that gets a jump to a stub, which makes the
//! real system call and adds an offset.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use elf::endian::LittleEndian;
use elf::{ElfBytes, ElfStream};
use rustix::process::{Pid, Signal, kill_process};

use super::{of_thread, state_of, threads};

/// The end of the vDSO's last page, which is unused.
const TAIL_BYTES: usize = 128;
/// In the tail: nanoseconds to add to CLOCK_REALTIME, and then to CLOCK_MONOTONIC.
const OFFSETS_AT: usize = 64;
const JUMP_BYTES: u64 = 5;
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

#[rustfmt::skip]
const STUB: [u8; 53] = [
    0xB8, 228, 0, 0, 0,               // mov eax, SYS_clock_gettime
    0x0F, 0x05,                       // syscall
    0x85, 0xC0,                       // test eax, eax
    0x75, 41,                         // jnz done
    0x83, 0xFF, 1,                    // cmp edi, CLOCK_MONOTONIC
    0x77, 36,                         // ja done
    0x89, 0xFF,                       // mov edi, edi
    0x48, 0x8D, 0x0D, 39, 0, 0, 0,    // lea rcx, [offsets]
    0x48, 0x8B, 0x04, 0xF9,           // mov rax, [rcx + 8 * rdi]
    0x48, 0x03, 0x46, 8,              // add rax, [rsi + tv_nsec]
    0x31, 0xD2,                       // xor edx, edx
    0xB9, 0x00, 0xCA, 0x9A, 0x3B,     // mov ecx, 1000000000
    0x48, 0xF7, 0xF1,                 // div rcx
    0x48, 0x01, 0x06,                 // add [rsi + tv_sec], rax
    0x48, 0x89, 0x56, 8,              // mov [rsi + tv_nsec], rdx
    0x31, 0xC0,                       // xor eax, eax
    0xC3,                             // done: ret
];

/// Whether it is one for x86-64.
pub fn is_go_program(path: &Path) -> bool {
    let Some(mut program) =
        File::open(path).ok().and_then(|file| ElfStream::<LittleEndian, _>::open_stream(file).ok())
    else {
        return false;
    };
    program.ehdr.e_machine == elf::abi::EM_X86_64
        && matches!(program.section_header_by_name(".go.buildinfo"), Ok(Some(_)))
}

pub struct MovedClock {
    memory: File,
    offsets: u64,
}

impl MovedClock {
    /// It stays as it is until [`MovedClock::set`]. `WouldBlock` asks for another try.
    pub fn of(pid: u32) -> io::Result<Self> {
        if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let memory = File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))?;
        let (start, end) = vdso_of(pid).ok_or(io::ErrorKind::WouldBlock)?;
        let mut image = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut image, start)?;
        let (stub, tail) = (end - TAIL_BYTES as u64, &image[image.len() - TAIL_BYTES..]);
        if !tail.starts_with(&STUB) {
            let entry = entry_in(&image).filter(|_| tail.iter().all(|byte| *byte == 0));
            let entry =
                start + entry.ok_or_else(|| io::Error::other("the vDSO has no room for it"))?;
            let distance = (stub - entry - JUMP_BYTES) as u32;
            while_stopped(pid, || {
                if threads(pid).any(|thread| {
                    (entry + 1..entry + JUMP_BYTES).contains(&instruction_of(pid, thread))
                }) {
                    return Err(io::ErrorKind::WouldBlock.into());
                }
                memory.write_all_at(&STUB, stub)?;
                memory.write_all_at(&[&[0xE9], &distance.to_le_bytes()[..]].concat(), entry)
            })?;
        }
        Ok(Self { memory, offsets: stub + OFFSETS_AT as u64 })
    }

    /// How far ahead its date is, and how far its timers are. The latter must never shrink.
    pub fn set(&self, wall: Duration, monotonic: Duration) -> io::Result<()> {
        let words = [wall, monotonic].map(|offset| (offset.as_nanos() as u64).to_le_bytes());
        self.memory.write_all_at(words.as_flattened(), self.offsets)
    }
}

fn address(hex: &str) -> Option<u64> {
    u64::from_str_radix(hex.trim_start_matches("0x"), 16).ok()
}

fn vdso_of(pid: u32) -> Option<(u64, u64)> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).ok()?;
    let line = maps.lines().find(|line| line.ends_with(" [vdso]"))?;
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    address(start).zip(address(end))
}

fn entry_in(image: &[u8]) -> Option<u64> {
    let vdso = ElfBytes::<LittleEndian>::minimal_parse(image).ok()?;
    let (symbols, names) = vdso.dynamic_symbol_table().ok()??;
    let is_it = |symbol: &elf::symbol::Symbol| {
        names.get(symbol.st_name as usize).is_ok_and(|it| it == "__vdso_clock_gettime")
    };
    symbols.iter().find(is_it).map(|symbol| symbol.st_value)
}

/// Of a thread that is stopped.
fn instruction_of(pid: u32, thread: u32) -> u64 {
    of_thread(pid, thread, "syscall").split_whitespace().last().and_then(address).unwrap_or(0)
}

fn while_stopped(pid: u32, act: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let process = Pid::from_raw(pid as i32).ok_or(io::ErrorKind::NotFound)?;
    kill_process(process, Signal::STOP)?;
    let deadline = Instant::now() + STOP_TIMEOUT;
    let is_stopped = || {
        threads(pid)
            .filter_map(|thread| state_of(pid, thread))
            .all(|(_, state)| matches!(state, 'T' | 'Z'))
    };
    while !is_stopped() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(200));
    }
    let acted = if is_stopped() { act() } else { Err(io::ErrorKind::WouldBlock.into()) };
    kill_process(process, Signal::CONT)?;
    acted
}
