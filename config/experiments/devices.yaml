# Every network's hindcast, trained on the CPU and on a GPU.
studies: [$LUCFLOW_REFERENCE_DATA/studies/pucallpa/paper.yaml]
models: [geo-net, conv-net, cdae-net, cdae-forest, field-net]
grid: {device: [cpu, cuda]}
