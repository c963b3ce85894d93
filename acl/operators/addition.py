from acl.operators.elementwise import Addition, Subtraction, activation_bounds
