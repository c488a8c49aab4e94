	.section .init, "ax"
	.arm
	bl from_init
	.section .note.GNU-stack, ""
