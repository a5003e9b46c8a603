//! Tests of the real binary and of the library's public face. They are one crate, so that it is
//! linked once.

mod assumptions;
mod certify;
mod cluster;
mod config;
mod convex;
mod crashes;
mod custom;
mod damage;
mod data;
mod dependence;
mod devices;
mod foreign_logs;
mod gaussian;
mod gibbs;
mod interpolation;
mod learners;
mod limits;
mod measures;
mod own_files;
mod pick;
mod presets;
mod report;
mod runs;
mod stored;
mod support;
mod tensorboard;
mod theory;
mod training;
mod twins;
mod validity;
mod weights;
