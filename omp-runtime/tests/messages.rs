//! Errors that must name the true cause.

use omp_abi::Site;
use omp_device::primitives;
use omp_runtime::{
    Device,
    construct::target_data::{Id, MapClause, Start, section},
    construct::{
        Clause, Item, Region, Timing,
        dispatch::{As, Slice},
    },
    iter::traits::*,
    mapped::View,
    set_default_device,
};
use std::panic::{AssertUnwindSafe, catch_unwind};

fn panic_of<R>(work: impl FnOnce() -> R) -> String {
    *catch_unwind(AssertUnwindSafe(work)).err().expect("a panic").downcast().unwrap()
}

#[test]
fn elements_with_no_device_address_say_why() {
    static ITEM: Item =
        Item { name: "x[..2]", site: Site::caller(), clause: Clause::ToFrom, always: false, present: false };
    set_default_device(Device::new_sim());
    let mut x = [0_u32; 4];
    let message = panic_of(|| View::from(&x[..]).as_device_ptr());
    assert!(message.contains("messages.rs") && message.contains("plain host data"), "{message}");

    let region = Region::enter(ITEM.site, Some(Device::try_current()), Timing::Wait).unwrap();
    let clause = MapClause { region, start: Start::Eager, item: &ITEM, section: section(..2) };
    // SAFETY: the guard is dropped.
    let mut guard = unsafe { As::<Slice>::default().keep_mut(clause, (Id::<0>, &mut x)) }.unwrap();
    let message = panic_of(|| guard.get().as_device_ptr());
    assert!(message.contains("outside the section"), "{message}");
}

#[test]
fn a_failed_copy_between_devices_is_not_said_to_be_within_one() {
    let [source, mut target] = [(); 2].map(|()| Device::new_sim().allocate::<u32>(4).unwrap());
    source.device().simulator().unwrap().lose();
    let message = target.copy_from(0, &source).unwrap_err().to_string();
    assert!(message.contains("across to the device"), "{message}");
}

#[test]
fn a_copy_through_the_host_checks_its_range_before_it_reads() {
    let source = Device::new_sim().allocate::<u32>(4).unwrap();
    let mut target = Device::get("host").unwrap().allocate::<u32>(4).unwrap();
    source.device().simulator().unwrap().lose();
    let message = target.copy_from(1, &source).unwrap_err().to_string();
    assert!(message.contains("messages.rs") && message.contains("4 elements at 1"), "{message}");
}

#[test]
fn a_refused_library_call_on_the_host_names_its_method() {
    set_default_device(Device::get("host").unwrap());
    let take_too_much = |n: u32| {
        if !primitives::is_gpu() {
            primitives::team_memory(u64::MAX, 1 << 30, 1);
        }
        n
    };
    let message = panic_of(|| (0..4).into_target_iter().map(take_too_much).product::<u32>());
    assert!(message.contains("product") && message.contains("team memory"), "{message}");
}
