//! The inner layers, for the fuzz targets.

pub mod base {
    pub use crate::base::*;
}

pub mod text {
    pub use crate::text::*;
}

pub mod vocab {
    pub use crate::vocab::*;
}

pub mod spec {
    pub use crate::spec::*;
}

pub mod pipeline {
    pub use crate::pipeline::*;
}

pub mod formats {
    pub use crate::formats::*;
}

pub mod engine {
    pub use crate::engine::*;
}

pub mod jobs {
    pub use crate::jobs::*;
}
