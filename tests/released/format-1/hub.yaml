name: released
sources: [{name: phantom, patients: 20, even: true}]
size: 8
split: {val: 0.25, test: 0.25}
