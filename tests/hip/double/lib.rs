//! A stand-in for the HIP runtime, loaded in front of it, with two devices whose memory is the host's. It checks
//! each call's arguments, and runs no kernel. A stream's work is done only when something waits for it.
//! Layouts and codes are those of ROCm 6.4's headers.
#![allow(non_snake_case)]

use std::{
    alloc::{Layout, alloc, dealloc},
    cell::Cell,
    collections::{BTreeMap, VecDeque},
    ffi::{CStr, c_char},
    ptr, slice,
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

const MEMORY: usize = 64 << 20;
const RESIDENT_THREADS: usize = 1024;
static BLOCKS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
static STICKY: AtomicU32 = AtomicU32::new(0);
thread_local!(static DEVICE: Cell<i32> = const { Cell::new(0) });

enum Step {
    Work(Box<dyn FnOnce() + Send>),
    /// Waits until a stream has done so many steps.
    Follow(usize, usize),
}

/// Of each stream, how many steps it has done, and those still to do.
type Streams = Vec<(usize, VecDeque<Step>)>;
static STREAMS: Mutex<Streams> = Mutex::new(Vec::new());
/// Where each event stands: a stream, and a count of its steps.
static EVENTS: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());

fn push(stream: usize, step: Step) -> u32 {
    STREAMS.lock().unwrap()[stream].1.push_back(step);
    0
}

fn defer(stream: usize, work: impl FnOnce() + Send + 'static) -> u32 {
    push(stream, Step::Work(Box::new(work)))
}

fn run(streams: &mut Streams, stream: usize, until: usize) {
    while streams[stream].0 < until {
        match streams[stream].1.pop_front() {
            Some(Step::Work(work)) => work(),
            Some(Step::Follow(other, until)) => run(streams, other, until),
            None => return,
        }
        streams[stream].0 += 1;
    }
}

unsafe fn append<T>(out: *mut usize, list: &Mutex<Vec<T>>, value: T) -> u32 {
    let mut list = list.lock().unwrap();
    list.push(value);
    give(out, list.len() - 1)
}

unsafe fn give<T>(out: *mut T, value: T) -> u32 {
    out.write(value);
    0
}

unsafe fn allocate(out: *mut usize, bytes: usize) -> u32 {
    if bytes > MEMORY {
        return 2;
    }
    let block = alloc(Layout::from_size_align(bytes, 256).unwrap());
    block.write_bytes(0xa5, bytes);
    BLOCKS.lock().unwrap().insert(block as usize, bytes);
    give(out, block as usize)
}

unsafe fn free(address: usize) -> u32 {
    let bytes = BLOCKS.lock().unwrap().remove(&address).expect("a live allocation");
    dealloc(address as *mut u8, Layout::from_size_align(bytes, 256).unwrap());
    0
}

fn is_allocated(address: usize, bytes: usize) -> bool {
    BLOCKS.lock().unwrap().range(..=address).next_back().is_some_and(|(start, size)| address + bytes <= start + size)
}

/// Fills in a `hipDeviceProp_tR0000`, by the offsets that a C compiler gives.
unsafe fn describe(properties: *mut u8) -> u32 {
    let arch = std::env::var("DOUBLE_ARCH").unwrap();
    properties.write_bytes(0, 792);
    properties.copy_from(b"double".as_ptr(), 6);
    properties.add(396).copy_from(arch.as_ptr(), arch.len());
    [(256, MEMORY), (264, 65536)].into_iter().for_each(|(at, value)| properties.add(at).cast::<usize>().write(value));
    [(276, 64), (280, 1024), (336, 7)].into_iter().for_each(|(at, value)| properties.add(at).cast::<i32>().write(value));
    0
}

macro_rules! export {
    ($($name:ident($($argument:ident: $type:ty),*) => $body:expr;)*) => {$(
        #[no_mangle]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 { $body }
    )*};
}

#[no_mangle]
extern "C" fn hipGetErrorString() -> *const c_char {
    c"the double says no".as_ptr()
}

export! {
    hipGetDeviceCount(out: *mut i32) => give(out, 2);
    hipRuntimeGetVersion(out: *mut i32) => give(out, std::env::var("DOUBLE_VERSION").unwrap().parse().unwrap());
    hipGetDevice(out: *mut i32) => give(out, DEVICE.get());
    hipSetDevice(device: i32) => { DEVICE.set(device); 0 };
    hipGetDeviceProperties(out: *mut u8) => describe(out);
    hipDeviceCanAccessPeer(out: *mut i32) => give(out, 1);
    hipDeviceEnablePeerAccess(peer: i32, flags: u32) => { println!("device {} reaches device {peer}", DEVICE.get()); flags };
    hipDeviceGetLimit(out: *mut usize, limit: u32) => limit + give(out, 1024);
    hipDeviceSetLimit(limit: u32, bytes: usize) => limit + match bytes {
        _ if bytes > (128 << 10) - 16 => 1,
        _ if bytes * RESIDENT_THREADS > MEMORY => 2,
        _ => 0,
    };
    hipMemGetInfo(free: *mut usize, total: *mut usize) => give(free, MEMORY) + give(total, MEMORY);
    hipMalloc(out: *mut usize, bytes: usize) => allocate(out, bytes);
    hipHostMalloc(out: *mut usize, bytes: usize, flags: u32) => { assert_eq!(flags, 0x4000_0003); allocate(out, bytes) };
    hipFree(address: usize) => free(address);
    hipHostFree(address: usize) => free(address);
    hipMemcpyAsync(to: usize, from: usize, bytes: usize, kind: u32, stream: usize) => {
        assert!(kind == 4 && (is_allocated(to, bytes) || is_allocated(from, bytes)));
        if is_allocated(to, bytes) && is_allocated(from, bytes) && bytes > 64 << 10 {
            println!("a staged copy");
        }
        defer(stream, move || ptr::copy(from as *const u8, to as *mut u8, bytes))
    };
    hipMemsetAsync(to: usize, value: i32, bytes: usize, stream: usize) => {
        assert!(is_allocated(to, bytes));
        defer(stream, move || (to as *mut u8).write_bytes(value as u8, bytes))
    };
    hipStreamCreateWithFlags(out: *mut usize, flags: u32) => { assert_eq!(flags, 1); append(out, &STREAMS, Default::default()) };
    hipStreamDestroy() => 0;
    hipStreamSynchronize(stream: usize) => { run(&mut STREAMS.lock().unwrap(), stream, usize::MAX); STICKY.load(Relaxed) };
    hipStreamQuery(stream: usize) => if STREAMS.lock().unwrap()[stream].1.is_empty() { 0 } else { 600 };
    hipEventCreateWithFlags(out: *mut usize, flags: u32) => { assert_eq!(flags, 2); append(out, &EVENTS, (0, 0)) };
    hipEventRecord(event: usize, stream: usize) => {
        let (done, steps) = &STREAMS.lock().unwrap()[stream];
        EVENTS.lock().unwrap()[event] = (stream, done + steps.len());
        0
    };
    hipStreamWaitEvent(stream: usize, event: usize, flags: u32) => {
        let (other, until) = EVENTS.lock().unwrap()[event];
        flags + push(stream, Step::Follow(other, until))
    };
    hipModuleLoadData(out: *mut usize, image: *const [u8; 20]) => {
        const SHARED_OBJECT_FOR_AMDGPU: [u8; 4] = [3, 0, 224, 0];
        assert!((*image).starts_with(b"\x7fELF") && (*image).ends_with(&SHARED_OBJECT_FOR_AMDGPU));
        give(out, image as usize)
    };
    hipModuleGetFunction(out: *mut usize, image: *const u8, name: *const c_char) => {
        // The section headers come last, after the string tables.
        let code = slice::from_raw_parts(image, image.add(40).cast::<usize>().read());
        let descriptor = [CStr::from_ptr(name).to_bytes(), b".kd\0"].concat();
        if code.windows(descriptor.len()).any(|bytes| bytes == descriptor) { give(out, 1) } else { 500 }
    };
    hipFuncGetAttribute(out: *mut i32, attribute: u32) => attribute + give(out, 1024);
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(out: *mut i32) => give(out, 2);
    hipModuleLaunchKernel(
        _function: usize, groups: u32, y: u32, z: u32, threads: u32, height: u32, depth: u32, _shared: u32,
        stream: usize, parameters: usize, extra: *const [usize; 5]
    ) => {
        let [1, argument, 2, size, 3] = *extra else { panic!("`extra` is not a buffer, a size and the end") };
        let [report, flags] = *(argument as *const [usize; 2]);
        assert!([y, z, height, depth] == [1; 4] && parameters == 0 && threads <= 1024 && *(size as *const usize) >= 24);
        assert!(is_allocated(report, 1) && is_allocated(flags, 4));
        let device = DEVICE.get();
        defer(stream, move || {
            assert_eq!(*(flags as *const u32), 0);
            println!("launch of {groups} groups of {threads} on device {device}");
            match groups {
                // A panic claims the flag, and raises the report's fifth word.
                13 => [report + 16, flags].into_iter().for_each(|word| (word as *mut u32).write(1)),
                700 => STICKY.store(700, Relaxed),
                _ => {}
            }
        })
    };
}
