//! Compiling SPIR-V with Mesa's driver for AMD. Told to stand for a family, it needs no hardware, but runs nothing.
#![allow(unsafe_code)]

use std::collections::HashMap;

use anyhow::{Context, Result};
use ash::{Entry, khr, vk};

pub struct Compiled {
    /// By the driver's names, such as `VGPRs`.
    pub statistics: HashMap<String, u64>,
    pub assembly: String,
}

/// It lasts as long as the process, and so does all that it makes.
pub struct Radv {
    device: ash::Device,
    executables: khr::pipeline_executable_properties::Device,
    _loader: Entry,
}

impl Radv {
    pub fn open() -> Result<Self> {
        let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_3);
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        let extensions = [khr::pipeline_executable_properties::NAME.as_ptr()];
        let mut reports = vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default()
            .pipeline_executable_info(true);
        let wanted = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions)
            .push_next(&mut reports);
        // SAFETY: the descriptions outlive the calls, and the loader outlives what comes from it.
        unsafe {
            let loader = Entry::load()?;
            let instance = loader
                .create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
            let adapter = *instance.enumerate_physical_devices()?.first().context("it has no device")?;
            let device = instance.create_device(adapter, &wanted, None)?;
            let executables = khr::pipeline_executable_properties::Device::new(&instance, &device);
            Ok(Self { device, executables, _loader: loader })
        }
    }

    /// `bindings` are the numbers of its buffers, of which 0 is uniform.
    pub fn compile(&self, spirv: &[u32], bindings: &[u32]) -> Result<Compiled> {
        let pipeline = self.pipeline(spirv, bindings)?;
        let executable = vk::PipelineExecutableInfoKHR::default().pipeline(pipeline);
        // SAFETY: the pipeline was made to be asked, and this driver's statistics are all unsigned.
        let statistics = unsafe {
            let all = self.executables.get_pipeline_executable_statistics(&executable)?;
            let named = |one: &vk::PipelineExecutableStatisticKHR| {
                Ok((one.name_as_c_str()?.to_string_lossy().into_owned(), one.value.u64))
            };
            all.iter().map(named).collect::<Result<_>>()?
        };
        Ok(Compiled { statistics, assembly: self.assembly(&executable)? })
    }

    fn pipeline(&self, spirv: &[u32], bindings: &[u32]) -> Result<vk::Pipeline> {
        use vk::{DescriptorType, PipelineCreateFlags, ShaderStageFlags};
        let describe = |&number: &u32| {
            let ty =
                if number == 0 { DescriptorType::UNIFORM_BUFFER } else { DescriptorType::STORAGE_BUFFER };
            let binding = vk::DescriptorSetLayoutBinding::default().binding(number).descriptor_type(ty);
            binding.descriptor_count(1).stage_flags(ShaderStageFlags::COMPUTE)
        };
        let bindings: Vec<_> = bindings.iter().map(describe).collect();
        let group = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        let device = &self.device;
        // SAFETY: naga has validated the shader, and the layout has all of its bindings.
        unsafe {
            let groups = [device.create_descriptor_set_layout(&group, None)?];
            let layout = vk::PipelineLayoutCreateInfo::default().set_layouts(&groups);
            let module =
                device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(spirv), None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default().stage(ShaderStageFlags::COMPUTE);
            let wanted = vk::ComputePipelineCreateInfo::default()
                .flags(
                    PipelineCreateFlags::CAPTURE_STATISTICS_KHR
                        | PipelineCreateFlags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR,
                )
                .stage(stage.module(module).name(c"main"))
                .layout(device.create_pipeline_layout(&layout, None)?);
            let made = device.create_compute_pipelines(vk::PipelineCache::null(), &[wanted], None);
            Ok(made.map_err(|(_, error)| error)?[0])
        }
    }

    /// The last of its forms.
    fn assembly(&self, executable: &vk::PipelineExecutableInfoKHR) -> Result<String> {
        let fetch = self.executables.fp().get_pipeline_executable_internal_representations_khr;
        // SAFETY: the first call gives the sizes, and the second fills a buffer of the last one's size.
        unsafe {
            let mut forms = self.executables.get_pipeline_executable_internal_representations(executable)?;
            let mut count = forms.len() as u32;
            let last = forms.last_mut().context("the driver gives no assembly")?;
            let mut text = vec![0_u8; last.data_size];
            last.p_data = text.as_mut_ptr().cast();
            fetch(self.device.handle(), executable, &mut count, forms.as_mut_ptr()).result()?;
            Ok(String::from_utf8(text)?)
        }
    }
}
