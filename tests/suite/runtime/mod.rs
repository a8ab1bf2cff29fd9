//! Devices, their code and their failures, and the settings.

mod amd_code;
mod devices;
pub mod environment;
mod failures;
