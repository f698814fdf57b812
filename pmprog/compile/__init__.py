"""One formula, three uses: NumPy arrays, PyTensor tensors, and compiled code with its gradient.

| Module | Does |
| --- | --- |
| `expressions` | Formulas over named dimensions, built by calling ordinary functions |
| `arrays` | Evaluates them in NumPy or PyTensor |
| `derivatives` | Asks PyMC for log densities and PyTensor for gradients, on a cache miss only |
| `primitives` | The few operations whose gradients are written by hand |
| `hoisting`, `schedule`, `memory`, `operations`, `generator` | Turn them into loops of SIMD code |
| `layout`, `functions` | Give that code its data, and call it |

Nothing here knows the disease model. It knows subjects, who fill the lanes, and their cells.
"""
